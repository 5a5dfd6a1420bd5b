import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;

/** Loads a topic into Pulsar's TableView, and prints a peerReport. Arguments: URL TOPIC. */
public class TableViewPeer {
    public static void main(String[] args) {
        int status = 0;
        try {
            load(args[0], args[1]);
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    private static void load(String url, String topic) throws Exception {
        var client = PulsarClient.builder().serviceUrl(url).build();
        client.getPartitionsForTopic(topic, false).get();

        // All of the above, which loads the client's classes, counts as the JVM's start.
        long start = System.nanoTime(), startCpu = cpuNanos();
        var view = client.newTableViewBuilder(Schema.BYTES).topic(topic).create();
        long wall = System.nanoTime() - start, cpu = cpuNanos() - startCpu;

        long rows = 0, sum = 0;
        var sha = MessageDigest.getInstance("SHA-256");
        for (var row : view.entrySet()) {
            var key = row.getKey().getBytes(StandardCharsets.UTF_8);
            sha.update(ByteBuffer.allocate(4).putInt(key.length).array());
            sha.update(key);
            sum += ByteBuffer.wrap(sha.digest(row.getValue())).getLong();
            rows++;
        }
        System.out.println("{\"wall_ns\":" + wall + ",\"cpu_ns\":" + cpu + ",\"rows\":" + rows
            + ",\"sum\":" + Long.toUnsignedString(sum) + "}");
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }
}
