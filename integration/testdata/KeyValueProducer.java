import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.common.schema.KeyValue;
import org.apache.pulsar.common.schema.KeyValueEncodingType;

/**
 * Writes the rows 42 and 7 as KeyValue messages, and deletes 7. The arguments are the broker's
 * URL and a prefix, which each topic has before its layout and its encoding.
 */
public class KeyValueProducer {
    public static class Key { public int id; }
    public static class Row { public int id; public String name; }
    public static class Source { public String connector = "postgresql"; }
    public static class Event { public Row before, after; public Source source = new Source(); public String op; }

    static KeyValue<Key, Event> change(String op, int id) {
        var key = new Key();
        var row = new Row();
        var event = new Event();
        key.id = row.id = id;
        row.name = "Ann";
        event.op = op;
        event.after = op.equals("d") ? null : row;
        return new KeyValue<>(key, event);
    }

    public static void main(String[] args) throws Exception {
        var client = PulsarClient.builder().serviceUrl(args[0]).build();
        for (var layout : KeyValueEncodingType.values()) {
            var topic = args[1] + "-" + layout;
            var json = Schema.KeyValue(Schema.JSON(Key.class), Schema.JSON(Event.class), layout);
            var asAvro = client.newProducer(Schema.KeyValue(Schema.AVRO(Key.class), Schema.AVRO(Event.class), layout)).topic(topic + "-avro").create();
            var asJSON = client.newProducer(json).topic(topic + "-json").create();
            var asBytes = client.newProducer(Schema.KeyValue(Schema.BYTES, Schema.BYTES, layout)).topic(topic + "-bytes").create();
            var bare = client.newProducer().topic(topic + "-none").create();
            for (var change : java.util.List.of(change("c", 42), change("c", 7), change("d", 7))) {
                byte[] key = Schema.JSON(Key.class).encode(change.getKey());
                asAvro.send(change);
                asJSON.send(change);
                asBytes.send(new KeyValue<>(key, Schema.JSON(Event.class).encode(change.getValue())));
                bare.newMessage().keyBytes(key).value(json.encode(change)).send();
            }
            asAvro.send(change("c", 8));
            asAvro.send(new KeyValue<>(change("d", 8).getKey(), null));
        }
        Runtime.getRuntime().halt(0);
    }
}
