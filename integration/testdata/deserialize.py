"""Prints what Confluent's deserializers make of records.

Usage: deserialize.py REGISTRY_URL, with a line of KIND KEY_HEX VALUE_HEX for each record on standard input.
"""
import json, sys

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import json_format, source_context_pb2

client = SchemaRegistryClient({"url": sys.argv[1]})
message = ProtobufDeserializer(source_context_pb2.SourceContext, {"use.deprecated.format": False})
readers = {
    "avro": AvroDeserializer(client),
    "json": JSONDeserializer(None, schema_registry_client=client),
    "protobuf": lambda data, context: json_format.MessageToDict(message(data, context), preserving_proto_field_name=True),
}
for line in sys.stdin:
    kind, key, value = line.split()
    parts = [readers[kind](bytes.fromhex(data), SerializationContext(kind, field)) for data, field in [(key, MessageField.KEY), (value, MessageField.VALUE)]]
    print(json.dumps(parts, default=str, ensure_ascii=False, separators=(",", ":")))
