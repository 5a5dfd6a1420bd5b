import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.rocksdb.RocksDB;

/**
 * Loads a topic into a tuned GlobalKTable, and prints a peerReport.
 * Arguments: BROKERS TOPIC DIR [NAME=VALUE ...].
 */
public class StreamsPeer {
    public static void main(String[] args) throws Exception {
        int status = 0;
        try {
            load(args[0], args[1], args[2], Arrays.copyOfRange(args, 3, args.length));
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        // The state is thrown away, so it need not be closed.
        Runtime.getRuntime().halt(status);
    }

    private static void load(String brokers, String topic, String dir, String[] more) throws Exception {
        var settings = new Properties();
        settings.put("application.id", "bench");
        settings.put("bootstrap.servers", brokers);
        settings.put("state.dir", dir);
        settings.put("global.consumer.max.poll.records", "20000");
        settings.put("global.consumer.max.partition.fetch.bytes", "8388608");
        settings.put("global.consumer.receive.buffer.bytes", "-1");
        for (var setting : more) {
            var parts = setting.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        var builder = new StreamsBuilder();
        builder.globalTable(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()), Materialized.as("table"));
        var streams = new KafkaStreams(builder.build(), settings);
        RocksDB.loadLibrary();

        // All of the above counts as the JVM's start.
        long start = System.nanoTime(), startCpu = cpuNanos();
        streams.start();
        while (streams.state() != KafkaStreams.State.RUNNING) {
            if (!streams.state().isRunningOrRebalancing()) {
                throw new IllegalStateException("Streams is " + streams.state());
            }
            Thread.sleep(1);
        }
        var table = streams.store(
            StoreQueryParameters.fromNameAndType("table", QueryableStoreTypes.<byte[], byte[]>keyValueStore()));
        long wall = System.nanoTime() - start, cpu = cpuNanos() - startCpu;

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
        System.out.println("{\"wall_ns\":" + wall + ",\"cpu_ns\":" + cpu + ",\"rows\":" + rows
            + ",\"sum\":" + Long.toUnsignedString(sum) + "}");
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }
}
