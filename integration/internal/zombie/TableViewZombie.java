import java.util.concurrent.CountDownLatch;
import java.util.stream.Collectors;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;

/**
 * Runs a TableView with default settings, whose listener is slow: it waits for a line of input. Once the view has the
 * key c, it prints its keys. Arguments: URL TOPIC.
 */
public class TableViewZombie {
    public static void main(String[] args) {
        int status = 0;
        try {
            run(args[0], args[1]);
        } catch (Throwable e) {
            e.printStackTrace();
            status = 1;
        }
        Runtime.getRuntime().halt(status);
    }

    private static void run(String url, String topic) throws Exception {
        var view = PulsarClient.builder().serviceUrl(url).build().newTableViewBuilder(Schema.BYTES).topic(topic).create();
        var resumed = new CountDownLatch(1);
        view.listen((key, value) -> {
            try {
                resumed.await();
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        });
        System.out.println("ready:");
        System.in.read();
        resumed.countDown();
        while (!view.containsKey("c")) {
            Thread.sleep(10);
        }
        view.refreshAsync().get();
        System.out.println("keys: " + view.keySet().stream().filter(key -> key.length() == 1).sorted().collect(Collectors.joining(" ")));
    }
}
