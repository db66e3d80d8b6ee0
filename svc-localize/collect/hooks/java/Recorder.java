package inquest.spectra;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Writes each test's lines to a journal. The instrumented code calls its methods. */
public final class Recorder {
    private static final List<String> LINES = new ArrayList<>();
    /** The tests that crashed an earlier JVM, as `package/Class#method`, and their classes. */
    private static final Set<String> CRASHED = new HashSet<>();

    private static File directory;
    private static OutputStream journal;
    /** For each probe, the number of the last test that reached it. */
    private static volatile int[] reached = new int[1];
    /** The number of the running test, counted from 1. It is 0 between tests. */
    private static volatile int test;
    private static int tests;

    private Recorder() {
    }

    public static void hit(int probe) {
        if (reached[probe] != test && test != 0) {
            record(probe);
        }
    }

    public static void event(int kind, Object subject, Object result) throws ReflectiveOperationException {
        Junit.handleEvent(kind, subject, result);
    }

    public static void refuse() {
        throw new IllegalStateException("this test ended its JVM, and is not run again");
    }

    static void begin(File journals) throws IOException {
        directory = journals;
        File crashed = new File(journals, "crashed");
        if (crashed.exists()) {
            for (String name : Files.readAllLines(crashed.toPath())) {
                String method = name.split("[(\\[]", 2)[0].replace('.', '/');
                CRASHED.add(method);
                CRASHED.add(method.split("#", 2)[0]);
            }
        }
    }

    public static boolean hasCrashed(String classOrMethod) {
        return CRASHED.contains(classOrMethod);
    }

    /** Registers a probe and returns its number. */
    public static synchronized int register(String file, int line, String function) {
        LINES.add("line\t" + file + "\t" + line + "\t" + function);
        if (LINES.size() > reached.length) {
            reached = Arrays.copyOf(reached, 2 * LINES.size());
        }
        return LINES.size() - 1;
    }

    static synchronized void start(String name) {
        write("start\t" + name.replaceAll("\\p{Cc}", " "));
        tests++;
        test = tests;
    }

    static synchronized void end(String outcome) {
        test = 0;
        write("end\t" + outcome);
    }

    private static synchronized void record(int probe) {
        reached[probe] = test;
        write(LINES.get(probe));
    }

    /** Writes without a buffer, so that a crash loses nothing. */
    private static void write(String line) {
        try {
            if (journal == null) {
                journal = new FileOutputStream(File.createTempFile("journal-java-", "", directory));
            }
            journal.write((line + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
