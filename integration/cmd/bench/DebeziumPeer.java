import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.RocksDB;

/**
 * Loads Debezium's events into a global store of rows, and prints a peerReport. A GlobalKTable
 * would keep the events themselves. Arguments: BROKERS TOPIC DIR [KEY_SCHEMA VALUE_SCHEMA].
 */
public class DebeziumPeer {
    interface Reader<T> {
        T read(byte[] data) throws Exception;
    }

    static <T> Deserializer<T> deserializer(Reader<T> reader) {
        return (topic, data) -> {
            try {
                return data == null ? null : reader.read(data);
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        };
    }

    /** Does what Confluent's deserializer does once it has the schema. */
    static Reader<GenericRecord> avro(String schema) {
        var reader = new GenericDatumReader<GenericRecord>(new Schema.Parser().parse(schema));
        return data -> reader.read(null, DecoderFactory.get().binaryDecoder(data, 5, data.length - 5, null));
    }

    static byte[] row(Object id, Object name, Object email, byte[] balance, int joined, Object active) {
        return ("{\"id\":" + id + ",\"name\":\"" + name + "\",\"email\":\"" + email + "\",\"balance\":" + new BigDecimal(new BigInteger(balance), 2)
            + ",\"joined\":\"" + LocalDate.ofEpochDay(joined) + "\",\"active\":" + active + "}").getBytes(StandardCharsets.UTF_8);
    }

    static StreamsBuilder topology(String topic, Reader<byte[]> keys, Reader<byte[]> rows) {
        var builder = new StreamsBuilder();
        var bytes = Serdes.ByteArray();
        builder.addGlobalStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("table"), bytes, bytes).withLoggingDisabled(), topic,
            Consumed.with(Serdes.serdeFrom(bytes.serializer(), deserializer(keys)), Serdes.serdeFrom(bytes.serializer(), deserializer(rows))),
            () -> new Processor<byte[], byte[], Void, Void>() {
                private KeyValueStore<byte[], byte[]> store;

                public void init(ProcessorContext<Void, Void> context) {
                    store = context.getStateStore("table");
                }

                public void process(Record<byte[], byte[]> record) {
                    store.put(record.key(), record.value());
                }
            });
        return builder;
    }

    public static void main(String[] args) {
        Peer.run(() -> {
            StreamsBuilder builder;
            if (args.length > 3) {
                Reader<GenericRecord> keys = avro(args[3]), events = avro(args[4]);
                builder = topology(args[1], data -> keys.read(data).get("id").toString().getBytes(), data -> {
                    var r = (GenericRecord) events.read(data).get("after");
                    return row(r.get("id"), r.get("name"), r.get("email"), ((ByteBuffer) r.get("balance")).array(), (Integer) r.get("joined"), r.get("active"));
                });
            } else {
                var json = new ObjectMapper(); // as Connect's JsonDeserializer has it
                builder = topology(args[1], data -> json.readTree(data).get("payload").get("id").asText().getBytes(), data -> {
                    JsonNode r = json.readTree(data).get("payload").get("after");
                    return row(r.get("id").asLong(), r.get("name").asText(), r.get("email").asText(), r.get("balance").binaryValue(), r.get("joined").asInt(), r.get("active").asBoolean());
                });
            }
            var global = new GlobalTable(args[0], args[2], builder);
            RocksDB.loadLibrary();

            long start = System.nanoTime(), startCpu = Peer.cpuNanos();
            var table = global.load();
            long wall = System.nanoTime() - start, cpu = Peer.cpuNanos() - startCpu;
            System.out.println(GlobalTable.digest(table).report(wall, cpu));
        });
    }
}
