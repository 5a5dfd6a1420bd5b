import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.QueryableStoreTypes;

/** Starts a GlobalKTable with default settings, prints its keys, and closes it. Arguments: BROKERS TOPIC DIR. */
public class StreamsZombie {
    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        settings.put("application.id", "zombie");
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[2]);
        var builder = new StreamsBuilder();
        builder.globalTable(args[1], Consumed.with(Serdes.String(), Serdes.String()), Materialized.as("table"));
        try (var streams = new KafkaStreams(builder.build(), settings)) {
            streams.start();
            while (streams.state() == KafkaStreams.State.REBALANCING) {
                Thread.sleep(10);
            }
            var table = streams.store(
                StoreQueryParameters.fromNameAndType("table", QueryableStoreTypes.<String, String>keyValueStore()));
            var line = new StringBuilder("keys:");
            try (var all = table.all()) {
                all.forEachRemaining(row -> line.append(' ').append(row.key));
            }
            System.out.println(line);
        }
    }
}
