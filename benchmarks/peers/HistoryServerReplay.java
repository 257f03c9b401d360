import java.io.File;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.List;
import java.util.ArrayList;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.history.EventLogFileReader;
import org.apache.spark.deploy.history.FsHistoryProvider;
import org.apache.spark.status.AppStatusStore;
import org.apache.spark.util.kvstore.InMemoryStore;
import scala.Option;

/**
 * Replays each log of a folder as the history server does when an application's page is opened: with its listeners,
 * into its fastest store, the one in memory. Prints the seconds and the tasks.
 *
 * Arguments: the folder, a folder to warm the JVM up on before the clock starts, and the number of threads.
 */
public class HistoryServerReplay {
  public static void main(String[] args) throws Exception {
    var provider = new FsHistoryProvider(new SparkConf().set("spark.history.fs.logDirectory", args[0]));
    int threads = Integer.parseInt(args[2]);
    replayAll(provider, args[1], threads);
    long started = System.nanoTime();
    long tasks = replayAll(provider, args[0], threads);
    System.out.println((System.nanoTime() - started) / 1e9 + " " + tasks);
    System.exit(0);
  }

  static long replayAll(FsHistoryProvider provider, String folder, int threads) throws Exception {
    var files = FileSystem.getLocal(new Configuration());
    List<Callable<Long>> replays = new ArrayList<>();
    for (File log : new File(folder).listFiles()) {
      replays.add(() -> {
        var store = new InMemoryStore();
        provider.rebuildAppStore(store, EventLogFileReader.apply(files, new Path(log.toURI())).get(), 0);
        // The store drops old stages, but an executor's totals cover the whole run.
        var executors = new AppStatusStore(store, Option.empty(), Option.empty()).executorList(false).iterator();
        long tasks = 0;
        while (executors.hasNext()) {
          tasks += executors.next().totalTasks();
        }
        return tasks;
      });
    }
    long tasks = 0;
    for (var replay : Executors.newFixedThreadPool(threads).invokeAll(replays)) {
      tasks += replay.get();
    }
    return tasks;
  }
}
