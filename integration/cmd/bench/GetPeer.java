import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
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
 * Loads a topic into a tuned GlobalKTable, gets random keys at once, and prints a getReport.
 * Arguments: BROKERS TOPIC DIR KEYS GETS.
 */
public class GetPeer {
    public static void main(String[] args) {
        int status = 0;
        try {
            int keys = Integer.parseInt(args[3]), gets = Integer.parseInt(args[4]);
            byte[][] present = randomKeys(keys, gets, 1, ""), absent = randomKeys(keys, gets, 2, "-");
            var table = load(args[0], args[1], args[2]);
            byte[][] values = new byte[gets][], none = new byte[gets][];
            long presentTime = getAll(table, present, values), absentTime = getAll(table, absent, none);
            System.out.println("{\"present\":" + report(presentTime, present, values)
                + ",\"absent\":" + report(absentTime, absent, none) + "}");
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        // The state is thrown away, so it need not be closed.
        Runtime.getRuntime().halt(status);
    }

    /** The twin of randomKeys in reads.go. */
    private static byte[][] randomKeys(int keys, int n, long state, String suffix) {
        var chosen = new byte[n][];
        for (int i = 0; i < n; i++) {
            state = state * 6364136223846793005L + 1442695040888963407L;
            var id = Long.toString((state >>> 33) % keys);
            chosen[i] = ("user-" + "0".repeat(15 - id.length()) + id + suffix).getBytes(StandardCharsets.UTF_8);
        }
        return chosen;
    }

    private static ReadOnlyKeyValueStore<byte[], byte[]> load(String brokers, String topic, String dir) throws Exception {
        var settings = new Properties();
        settings.put("application.id", "bench");
        settings.put("bootstrap.servers", brokers);
        settings.put("state.dir", dir);
        settings.put("global.consumer.max.poll.records", "20000");
        settings.put("global.consumer.max.partition.fetch.bytes", "8388608");
        settings.put("global.consumer.receive.buffer.bytes", "-1");
        var builder = new StreamsBuilder();
        // The record cache holds only writes, so it would just cost each get a look.
        var uncached = Materialized.<byte[], byte[], KeyValueStore<Bytes, byte[]>>as("table").withCachingDisabled();
        builder.globalTable(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()), uncached);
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

    private static long getAll(ReadOnlyKeyValueStore<byte[], byte[]> table, byte[][] keys, byte[][] values) {
        long start = System.nanoTime();
        for (int i = 0; i < keys.length; i++) {
            values[i] = table.get(keys[i]);
        }
        return System.nanoTime() - start;
    }

    private static String report(long wall, byte[][] keys, byte[][] values) throws Exception {
        long rows = 0, sum = 0;
        var sha = MessageDigest.getInstance("SHA-256");
        for (int i = 0; i < keys.length; i++) {
            if (values[i] != null) {
                rows++;
                sha.update(ByteBuffer.allocate(4).putInt(keys[i].length).array());
                sha.update(keys[i]);
                sum += ByteBuffer.wrap(sha.digest(values[i])).getLong();
            }
        }
        return "{\"wall_ns\":" + wall + ",\"rows\":" + rows + ",\"sum\":" + Long.toUnsignedString(sum) + "}";
    }
}
