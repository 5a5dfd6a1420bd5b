import java.util.Arrays;
import org.rocksdb.RocksDB;

/**
 * Loads a topic into a tuned GlobalKTable, and prints a peerReport.
 * Arguments: BROKERS TOPIC DIR [NAME=VALUE ...].
 */
public class StreamsPeer {
    public static void main(String[] args) {
        Peer.run(() -> {
            var global = new GlobalTable(args[0], args[1], args[2], GlobalTable.Cache.ON, Arrays.copyOfRange(args, 3, args.length));
            RocksDB.loadLibrary();

            // All of the above counts as the JVM's start.
            long start = System.nanoTime(), startCpu = Peer.cpuNanos();
            var table = global.load();
            long wall = System.nanoTime() - start, cpu = Peer.cpuNanos() - startCpu;
            System.out.println(GlobalTable.digest(table).report(wall, cpu));
        });
    }
}
