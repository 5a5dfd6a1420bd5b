import com.amazonaws.services.schemaregistry.serializers.GlueSchemaRegistryKafkaSerializer;
import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import io.apicurio.registry.serde.protobuf.ProtobufKafkaSerializer;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.UUID;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.*;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.StaticCredentialsProvider;

/** Prints "record NAME HEX [HEADER=HEX ...]" for each serializer. The arguments are Apicurio's URL and Glue's. */
public class OtherSerializers {
    static <T> void print(String name, Serializer<T> serializer, T value) {
        var headers = new RecordHeaders();
        var line = "record " + name + " " + HexFormat.of().formatHex(serializer.serialize(name, headers, value));
        for (var header : headers) {
            line += " " + header.key() + "=" + HexFormat.of().formatHex(header.value());
        }
        System.out.println(line);
    }

    static <T> Serializer<T> apicurio(Serializer<T> serializer, String url, String... settings) {
        var config = new HashMap<String, Object>(Map.of("apicurio.registry.url", url, "apicurio.registry.auto-register", "true"));
        for (var setting : settings) {
            config.put("apicurio.registry." + setting.split("=")[0], setting.split("=")[1]);
        }
        serializer.configure(config, false);
        return serializer;
    }

    public static void main(String[] args) {
        print("int32", new IntegerSerializer(), -7);
        print("int64", new LongSerializer(), 9007199254740993L);
        print("double", new DoubleSerializer(), 1.5);
        print("uuid", new UUIDSerializer(), new UUID(1, 2));

        var schema = SchemaBuilder.record("Row").fields().requiredString("name").endRecord();
        Object row = new GenericRecordBuilder(schema).set("name", "Ann").build();
        // The same content gets two global IDs, so the two numberings differ from here on.
        print("apicurio-header", apicurio(new AvroKafkaSerializer<>(), args[0], "headers.enabled=true"), row);
        print("apicurio-prefix", apicurio(new AvroKafkaSerializer<>(), args[0], "headers.enabled=false"), row);
        var message = com.google.protobuf.SourceContext.newBuilder().setFileName("Ann").build();
        print("apicurio-protobuf-header", apicurio(new ProtobufKafkaSerializer<com.google.protobuf.SourceContext>(), args[0], "headers.enabled=true"), message);
        print("apicurio-protobuf-prefix", apicurio(new ProtobufKafkaSerializer<com.google.protobuf.SourceContext>(), args[0], "headers.enabled=false"), message);
        print("apicurio-short", apicurio(new AvroKafkaSerializer<>(), args[0], "headers.enabled=false", "as-confluent=true", "use-id=contentId"), row);

        var credentials = StaticCredentialsProvider.create(AwsBasicCredentials.create("id", "secret"));
        for (var compression : new String[] {"NONE", "ZLIB"}) {
            var config = Map.of("region", "eu-west-1", "endpoint", args[1], "dataFormat", "AVRO", "compression", compression);
            print("glue-" + compression, new GlueSchemaRegistryKafkaSerializer(credentials, new UUID(1, 2), config), row);
        }
        Runtime.getRuntime().halt(0);
    }
}
