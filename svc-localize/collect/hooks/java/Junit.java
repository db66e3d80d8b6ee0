package inquest.spectra;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** Tracks JUnit 4 and 5 tests by hooking the methods that notify listeners. It uses only reflection. */
public final class Junit {
    private static final String NOTIFIER = "org/junit/runner/notification/RunNotifier";
    private static final String ADAPTER = "org/junit/platform/launcher/core/ExecutionListenerAdapter";
    private static final String ENGINE = "org.junit.platform.engine.";
    /** The hooked methods. An event's kind is its index in this list. */
    private static final List<String> HOOKS = Arrays.asList(
        NOTIFIER + "#fireTestStarted",
        NOTIFIER + "#fireTestFailure",
        NOTIFIER + "#fireTestAssumptionFailed",
        NOTIFIER + "#fireTestFinished",
        ADAPTER + "#executionStarted",
        ADAPTER + "#executionFinished");

    /** Whether JUnit 5 is in use. It can run JUnit 4 tests too, and then JUnit 4's own events are duplicates. */
    private static boolean isOnPlatform;
    private static String outcome = "passed";

    private Junit() {
    }

    public static boolean hasHooks(String className) {
        return NOTIFIER.equals(className) || ADAPTER.equals(className);
    }

    /** Returns the kind of event that a method reports, or -1 if it is not hooked. */
    public static int kindOf(String method) {
        return HOOKS.indexOf(method);
    }

    static synchronized void handleEvent(int kind, Object subject, Object result)
        throws ReflectiveOperationException {
        String hook = HOOKS.get(kind);
        if (hook.startsWith(ADAPTER)) {
            isOnPlatform = true;
            handlePlatformEvent(subject, result);
        } else if (isOnPlatform) {
            return;
        } else if (hook.endsWith("Started")) {
            outcome = "passed";
            String type = "org.junit.runner.Description";
            Recorder.start(get(subject, type, "getClassName") + "#" + get(subject, type, "getMethodName"));
        } else if (hook.endsWith("Finished")) {
            Recorder.end(outcome);
        } else {
            outcome = hook.endsWith("Failure") ? "failed" : "skipped";
        }
    }

    private static void handlePlatformEvent(Object test, Object result) throws ReflectiveOperationException {
        String type = ENGINE + "TestDescriptor";
        if (!Boolean.TRUE.equals(get(test, type, "isTest"))) {
            return;
        }
        if (result != null) {
            String status = get(result, ENGINE + "TestExecutionResult", "getStatus").toString();
            Recorder.end("SUCCESSFUL".equals(status) ? "passed" : "FAILED".equals(status) ? "failed" : "skipped");
            return;
        }
        String name = get(test, type, "getLegacyReportingName").toString().replace("()", "");
        Object source = ((Optional<?>) get(test, type, "getSource")).orElse(null);
        if (source != null && source.getClass().getName().endsWith("MethodSource")) {
            name = get(source, source.getClass().getName(), "getClassName") + "#" + name;
        }
        Recorder.start(name);
    }

    /** Calls a getter through a public type, since the object's own class may not be public. */
    private static Object get(Object object, String type, String getter) throws ReflectiveOperationException {
        return Class.forName(type, false, object.getClass().getClassLoader()).getMethod(getter).invoke(object);
    }
}
