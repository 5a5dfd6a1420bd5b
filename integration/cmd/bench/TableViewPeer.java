import java.nio.charset.StandardCharsets;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;

/** Loads a topic into Pulsar's TableView, and prints a peerReport. Arguments: URL TOPIC. */
public class TableViewPeer {
    public static void main(String[] args) {
        Peer.run(() -> load(args[0], args[1]));
    }

    private static void load(String url, String topic) throws Exception {
        var client = PulsarClient.builder().serviceUrl(url).build();
        client.getPartitionsForTopic(topic, false).get();

        // All of the above, which loads the client's classes, counts as the JVM's start.
        long start = System.nanoTime(), startCpu = Peer.cpuNanos();
        var view = client.newTableViewBuilder(Schema.BYTES).topic(topic).create();
        long wall = System.nanoTime() - start, cpu = Peer.cpuNanos() - startCpu;

        var digest = new Peer.Digest();
        for (var row : view.entrySet()) {
            digest.add(row.getKey().getBytes(StandardCharsets.UTF_8), row.getValue());
        }
        System.out.println(digest.report(wall, cpu));
    }
}
