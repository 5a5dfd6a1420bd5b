import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.kafka.streams.state.ReadOnlyKeyValueStore;

/**
 * Follows a topic with a tuned GlobalKTable, and answers the requests of a replica in live_apply.go.
 * Arguments: BROKERS TOPIC DIR.
 */
public class LivePeer {
    public static void main(String[] args) {
        // On random keys the record cache only costs: with it, Streams is less than half as fast.
        Peer.run(() -> answer(
            new GlobalTable(args[0], args[1], args[2], GlobalTable.Cache.OFF, "global.consumer.isolation.level=read_committed").load()));
    }

    private static void answer(ReadOnlyKeyValueStore<byte[], byte[]> table) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            var words = line.split("\t");
            System.out.println(switch (words[0]) {
                case "await" -> await(table, words[1].getBytes(StandardCharsets.UTF_8), words[2].getBytes(StandardCharsets.UTF_8));
                case "get" -> GetPeer.getRandom(table, Integer.parseInt(words[1]), Integer.parseInt(words[2]), Long.parseLong(words[3]));
                case "cpu" -> Long.toString(Peer.cpuNanos());
                case "digest" -> GlobalTable.digest(table).report(0, 0);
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
}
