"""Prints records from Confluent's serializers, each with the row it should give.

Usage: serialize.py REGISTRY_URL SCRATCH_DIR
Needs: pip install 'confluent-kafka[avro,json,protobuf,schemaregistry]' grpcio-tools
"""
import datetime, decimal, json, pathlib, subprocess, sys

from confluent_kafka import schema_registry as sr
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

client = sr.SchemaRegistryClient({"url": sys.argv[1]})
scratch = pathlib.Path(sys.argv[2])

(scratch / "place.proto").write_text('syntax = "proto3"; package geo; message Place { string city = 1; }')
(scratch / "order.proto").write_text("""syntax = "proto3";
import "place.proto"; import "google/protobuf/timestamp.proto";
message Other {}
message Order {
  map<string, int32> tags = 1;
  message Line { int64 id = 1; geo.Place to = 2; google.protobuf.Timestamp at = 3; map<string, int32> counts = 4; bool paid = 5; }
}""")
subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "place.proto", "order.proto"], cwd=scratch, check=True)
sys.path.insert(0, str(scratch))
from order_pb2 import Order, Other


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def referring(kind, schema, name, target):
    client.register_schema(name, sr.Schema(json.dumps(target), kind))
    return sr.Schema(json.dumps(schema), kind, [sr.SchemaReference(name, name, 1)])


avro = referring("AVRO", record(
    "Order", id="long", to=["null", "geo.Place"],
    price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-micros"},
), "geo.Place", record("geo.Place", city="string"))
jsonschema = referring("JSON", {"title": "Order", "type": "object", "properties": {"to": {"$ref": "place.json"}}},
                       "place.json", {"type": "object", "properties": {"city": {"type": "string"}}})
big, at = 9007199254740993, datetime.datetime(2024, 2, 29, 12, 0, 1, tzinfo=datetime.timezone.utc)

for where, put_id in ("prefix", sr.prefix_schema_id_serializer), ("header", sr.header_schema_id_serializer):
    # The fake tells a GUID only on a lookup, so the second pass looks up what the first registered.
    client = sr.SchemaRegistryClient({"url": sys.argv[1]})
    conf = {"schema.id.serializer": put_id, "auto.register.schemas": where == "prefix",
            "subject.name.strategy": sr.topic_subject_name_strategy}
    key = AvroSerializer(client, json.dumps(record("Key", id="int")), conf=conf)
    for name, serializer, value, want in [
        ("avro", AvroSerializer(client, avro, conf=conf),
         {"id": big, "to": {"city": "Köln"}, "price": decimal.Decimal("-12.50"), "at": at},
         '{"id":9007199254740993,"to":{"city":"Köln"},"price":-12.50,"at":"2024-02-29T12:00:01Z"}'),
        ("bytes", AvroSerializer(client, '"bytes"', conf=conf), b"abc", '"YWJj"'),
        ("json", JSONSerializer(jsonschema, client, conf=conf), {"id": big, "to": {"city": "Oslo"}},
         '{"id":9007199254740993,"to":{"city":"Oslo"}}'),
        ("protobuf", ProtobufSerializer(Order.Line, client, conf), Order.Line(id=big, to={"city": "Köln"}, at=at, counts={"b": 2, "a": 1}),
         '{"id":9007199254740993,"to":{"city":"Köln"},"at":"2024-02-29T12:00:01Z","counts":{"a":1,"b":2},"paid":false}'),
        ("empty", ProtobufSerializer(Other, client, conf), Other(), "{}"),
    ]:
        headers = []
        print(json.dumps({
            "name": f"{where}/{name}",
            "key": key({"id": 42}, SerializationContext(name, MessageField.KEY, headers)).hex(),
            "hex": serializer(value, SerializationContext(name, MessageField.VALUE, headers)).hex(),
            "headers": [[k, v.hex()] for k, v in headers],
            "want": want,
        }))
