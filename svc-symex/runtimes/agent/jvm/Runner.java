package inquest.agent;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;

/**
 * Runs generated tests on request.
 *
 * <p>A request has the test's class, whether to record comparisons, the timeout and the wait for remaining threads in
 * milliseconds, and each literal in hexadecimal. The response is a line of JSON.
 */
public final class Runner {
    /** The first tests also load and compile the project's classes, so they get extra time. */
    private static final int COLD_RUNS = 300;
    private static final long COLD_MILLISECONDS = 1000;
    private static final long NANOSECONDS = 1_000_000;
    /** The methods in which a thread of a pool or a timer waits for work. */
    private static final Set<String> IDLE = new HashSet<>(Arrays.asList("getTask", "awaitWork", "remove"));

    private final Thread main = Thread.currentThread();
    private final Map<String, Method> tests = new HashMap<>();
    private final Set<Thread> own = new HashSet<>(Thread.getAllStackTraces().keySet());
    private int runs;
    private long threadsStarted;
    /** The running test's deadline, or 0 between tests. */
    private long deadline;
    private volatile Throwable uncaught;

    private Runner() {
    }

    public static void main(String[] arguments) throws IOException {
        Runner runner = new Runner();
        Thread watchdog = new Thread(runner::watch);
        watchdog.setDaemon(true);
        runner.own.add(watchdog);
        watchdog.start();
        runner.hasNewThreads();
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> runner.uncaught = failure);
        Channel.serve(runner::answer);
    }

    private String answer(String[] fields) {
        String[] literals = new String[fields.length - 4];
        Arrays.setAll(literals, at -> Channel.decode(fields[at + 4]));
        Probe.begin(literals, Boolean.parseBoolean(fields[1]));
        uncaught = null;
        long milliseconds = Long.parseLong(fields[2]) + (runs++ < COLD_RUNS ? COLD_MILLISECONDS : 0);
        setDeadline(System.nanoTime() + milliseconds * NANOSECONDS);
        Throwable failure = run(fields[0]);
        setDeadline(0);
        boolean isInTime = !Probe.hasExpired() && (failure != null || settle(Long.parseLong(fields[3])));
        failure = failure == null ? uncaught : failure;
        StringBuilder out = new StringBuilder("{");
        Probe.report(out);
        if (Probe.hasExpired() || failure == null) {
            return out.append(isInTime ? ",\"end\":\"passed\"}" : ",\"end\":\"timed_out\"}").toString();
        }
        StringWriter text = new StringWriter();
        failure.printStackTrace(new PrintWriter(text));
        return out.append(",\"end\":\"failed\",\"text\":").append(Probe.quote(text.toString())).append('}').toString();
    }

    /** Runs a test and returns what it throws, or null. */
    private Throwable run(String name) {
        try {
            Method test = tests.get(name);
            if (test == null) {
                test = Class.forName(name).getDeclaredMethod("inquestTest");
                test.setAccessible(true);
                tests.put(name, test);
            }
            Constructor<?> constructor = test.getDeclaringClass().getDeclaredConstructor();
            constructor.setAccessible(true);
            test.invoke(constructor.newInstance());
            return null;
        } catch (InvocationTargetException error) {
            return error.getCause();
        } catch (ReflectiveOperationException | LinkageError error) {
            return error;
        }
    }

    private synchronized void setDeadline(long time) {
        deadline = time;
        Thread.interrupted();
    }

    private void watch() {
        while (true) {
            LockSupport.parkNanos(50 * NANOSECONDS);
            synchronized (this) {
                if (deadline != 0 && System.nanoTime() > deadline) {
                    Probe.expire();
                    main.interrupt();
                }
            }
        }
    }

    private boolean hasNewThreads() {
        long before = threadsStarted;
        threadsStarted = ManagementFactory.getThreadMXBean().getTotalStartedThreadCount();
        return threadsStarted != before;
    }

    /** Waits for a test's remaining threads, since they may still throw. Returns whether all are finished or idle. */
    private boolean settle(long milliseconds) {
        if (!hasNewThreads()) {
            return true;
        }
        long end = System.nanoTime() + milliseconds * NANOSECONDS;
        // A thread that has just received work still looks idle, so it must look idle twice in a row.
        for (int quiet = 0; quiet < 2 && uncaught == null;) {
            LockSupport.parkNanos(2 * NANOSECONDS);
            quiet = Thread.getAllStackTraces().entrySet().stream().anyMatch(this::isBusy) ? 0 : quiet + 1;
            if (quiet == 0 && System.nanoTime() > end) {
                return false;
            }
        }
        return true;
    }

    private boolean isBusy(Map.Entry<Thread, StackTraceElement[]> entry) {
        Thread.State state = entry.getKey().getState();
        if (own.contains(entry.getKey()) || state == Thread.State.WAITING || state == Thread.State.TERMINATED) {
            return false;
        }
        boolean isIdle = false;
        for (StackTraceElement frame : entry.getValue()) {
            // A scheduled pool in a timed wait has a pending task.
            if (frame.getClassName().endsWith("DelayedWorkQueue")) {
                return true;
            }
            isIdle |= frame.getClassName().startsWith("java.") && IDLE.contains(frame.getMethodName());
        }
        return !isIdle || state != Thread.State.TIMED_WAITING;
    }
}
