import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;

/**
 * Runs the class named by the first argument, and halts when standard input ends. The parent
 * holds the other end of that pipe, and the system closes it however the parent dies.
 */
public class Tether {
    public static void main(String[] args) throws Exception {
        Thread watcher = new Thread(() -> {
            try {
                System.in.transferTo(OutputStream.nullOutputStream());
            } catch (IOException e) {
                // A broken pipe means the same as its end.
            }
            Runtime.getRuntime().halt(1);
        }, "tether");
        watcher.setDaemon(true);
        watcher.start();
        Class.forName(args[0]).getMethod("main", String[].class)
            .invoke(null, (Object) Arrays.copyOfRange(args, 1, args.length));
    }
}
