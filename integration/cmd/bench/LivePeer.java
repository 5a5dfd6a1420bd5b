import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.ReadOnlyKeyValueStore;

/**
 * Follows a topic with a tuned GlobalKTable, and answers the requests of a replica in live_apply.go.
 * Arguments: BROKERS TOPIC DIR.
 */
public class LivePeer {
    public static void main(String[] args) {
        int status = 0;
        try {
            answer(load(args[0], args[1], args[2]));
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        // The state is thrown away, so it need not be closed.
        Runtime.getRuntime().halt(status);
    }

    private static ReadOnlyKeyValueStore<byte[], byte[]> load(String brokers, String topic, String dir) throws Exception {
        var settings = new Properties();
        settings.put("application.id", "bench");
        settings.put("bootstrap.servers", brokers);
        settings.put("state.dir", dir);
        settings.put("global.consumer.max.poll.records", "20000");
        settings.put("global.consumer.max.partition.fetch.bytes", "8388608");
        settings.put("global.consumer.receive.buffer.bytes", "-1");
        settings.put("global.consumer.isolation.level", "read_committed");
        // On random keys the record cache only costs: with it, Streams is less than half as fast.
        var store = Materialized.<byte[], byte[], KeyValueStore<Bytes, byte[]>>as("table").withCachingDisabled();
        var builder = new StreamsBuilder();
        builder.globalTable(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()), store);
        var streams = new KafkaStreams(builder.build(), settings);
        streams.start();
        while (streams.state() != KafkaStreams.State.RUNNING) {
            if (!streams.state().isRunningOrRebalancing()) {
                throw new IllegalStateException("Streams is " + streams.state());
            }
            Thread.sleep(1);
        }
        return streams.store(StoreQueryParameters.fromNameAndType("table", QueryableStoreTypes.keyValueStore()));
    }

    private static void answer(ReadOnlyKeyValueStore<byte[], byte[]> table) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            var words = line.split("\t");
            System.out.println(switch (words[0]) {
                case "await" -> await(table, words[1].getBytes(StandardCharsets.UTF_8), words[2].getBytes(StandardCharsets.UTF_8));
                case "cpu" -> Long.toString(ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos());
                case "digest" -> digest(table);
                default -> throw new IllegalArgumentException(line);
            });
        }
    }

    private static String await(ReadOnlyKeyValueStore<byte[], byte[]> table, byte[] key, byte[] value) throws Exception {
        while (!Arrays.equals(table.get(key), value)) {
            Thread.sleep(5);
        }
        return "true";
    }

    private static String digest(ReadOnlyKeyValueStore<byte[], byte[]> table) throws Exception {
        long rows = 0, sum = 0;
        var sha = MessageDigest.getInstance("SHA-256");
        try (var all = table.all()) {
            for (; all.hasNext(); rows++) {
                var row = all.next();
                sha.update(ByteBuffer.allocate(4).putInt(row.key.length).array());
                sha.update(row.key);
                sum += ByteBuffer.wrap(sha.digest(row.value)).getLong();
            }
        }
        return "{\"rows\":" + rows + ",\"sum\":" + Long.toUnsignedString(sum) + "}";
    }
}
