import java.nio.charset.StandardCharsets;
import org.apache.kafka.streams.state.ReadOnlyKeyValueStore;

/**
 * Loads a topic into a tuned GlobalKTable, gets random keys at once, and prints a getReport.
 * Arguments: BROKERS TOPIC DIR KEYS GETS.
 */
public class GetPeer {
    public static void main(String[] args) {
        Peer.run(() -> {
            int keys = Integer.parseInt(args[3]), gets = Integer.parseInt(args[4]);
            byte[][] present = randomKeys(keys, gets, 1, ""), absent = randomKeys(keys, gets, 2, "-");
            // The record cache holds only writes, so it would just cost each get a look.
            var table = new GlobalTable(args[0], args[1], args[2], GlobalTable.Cache.OFF).load();
            byte[][] values = new byte[gets][], none = new byte[gets][];
            long presentTime = getAll(table, present, values), absentTime = getAll(table, absent, none);
            System.out.println("{\"present\":" + report(presentTime, present, values)
                + ",\"absent\":" + report(absentTime, absent, none) + "}");
        });
    }

    /** Gets some random keys, and returns a peerReport. */
    public static String getRandom(ReadOnlyKeyValueStore<byte[], byte[]> table, int keys, int gets, long seed) throws Exception {
        byte[][] chosen = randomKeys(keys, gets, seed, ""), values = new byte[gets][];
        return report(getAll(table, chosen, values), chosen, values);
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

    private static long getAll(ReadOnlyKeyValueStore<byte[], byte[]> table, byte[][] keys, byte[][] values) {
        long start = System.nanoTime();
        for (int i = 0; i < keys.length; i++) {
            values[i] = table.get(keys[i]);
        }
        return System.nanoTime() - start;
    }

    private static String report(long wall, byte[][] keys, byte[][] values) throws Exception {
        var digest = new Peer.Digest();
        for (int i = 0; i < keys.length; i++) {
            if (values[i] != null) {
                digest.add(keys[i], values[i]);
            }
        }
        return digest.report(wall, 0);
    }
}
