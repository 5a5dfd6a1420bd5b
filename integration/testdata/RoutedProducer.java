import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.pulsar.client.api.HashingScheme;
import org.apache.pulsar.client.api.PulsarClient;

/** Writes "old" to each key of standard input. Arguments: URL, topic, hashing scheme. */
public class RoutedProducer {
    public static void main(String[] args) throws Exception {
        var producer = PulsarClient.builder().serviceUrl(args[0]).build()
                .newProducer().topic(args[1]).hashingScheme(HashingScheme.valueOf(args[2])).create();
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines()
                .forEach(key -> producer.newMessage().key(key).value("old".getBytes()).sendAsync());
        producer.flush();
        System.exit(0);
    }
}
