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

/** The tuned GlobalKTable of the Kafka Streams peers. */
public class GlobalTable {
    public enum Cache { ON, OFF }

    private final KafkaStreams streams;

    /** Builds it, with more settings as NAME=VALUE. */
    public GlobalTable(String brokers, String topic, String dir, Cache cache, String... more) {
        this(brokers, dir, topology(topic, cache), more);
    }

    private static StreamsBuilder topology(String topic, Cache cache) {
        var store = Materialized.<byte[], byte[], KeyValueStore<Bytes, byte[]>>as("table");
        var builder = new StreamsBuilder();
        builder.globalTable(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()),
            cache == Cache.ON ? store : store.withCachingDisabled());
        return builder;
    }

    /** Builds it from a topology that has a global store named "table". */
    public GlobalTable(String brokers, String dir, StreamsBuilder builder, String... more) {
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
        streams = new KafkaStreams(builder.build(), settings);
    }

    /** Starts it, and returns when it has caught up. */
    public ReadOnlyKeyValueStore<byte[], byte[]> load() throws Exception {
        streams.start();
        while (streams.state() != KafkaStreams.State.RUNNING) {
            if (!streams.state().isRunningOrRebalancing()) {
                throw new IllegalStateException("Streams is " + streams.state());
            }
            Thread.sleep(1);
        }
        return streams.store(StoreQueryParameters.fromNameAndType("table", QueryableStoreTypes.keyValueStore()));
    }

    public static Peer.Digest digest(ReadOnlyKeyValueStore<byte[], byte[]> table) throws Exception {
        var digest = new Peer.Digest();
        try (var all = table.all()) {
            all.forEachRemaining(row -> digest.add(row.key, row.value));
        }
        return digest;
    }
}
