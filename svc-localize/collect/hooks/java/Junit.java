package inquest.spectra;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** Follows JUnit 4 and 5 by the methods that tell their listeners of each test. Neither is linked against. */
public final class Junit {
    private static final String NOTIFIER = "org/junit/runner/notification/RunNotifier";
    private static final String ADAPTER = "org/junit/platform/launcher/core/ExecutionListenerAdapter";
    private static final String ENGINE = "org.junit.platform.engine.";
    /** An event's kind is its position here. */
    private static final List<String> HOOKS = Arrays.asList(
        NOTIFIER + "#fireTestStarted",
        NOTIFIER + "#fireTestFailure",
        NOTIFIER + "#fireTestAssumptionFailed",
        NOTIFIER + "#fireTestFinished",
        ADAPTER + "#executionStarted",
        ADAPTER + "#executionFinished");

    /** JUnit 5 runs the tests of JUnit 4 too, and then both tell of them. */
    private static boolean isOnPlatform;
    private static String outcome = "passed";

    private Junit() {
    }

    public static boolean hasHooks(String className) {
        return NOTIFIER.equals(className) || ADAPTER.equals(className);
    }

    /** The kind of event that a method stands for, or -1. */
    public static int kindOf(String method) {
        return HOOKS.indexOf(method);
    }

    static synchronized void hear(int kind, Object subject, Object result) throws ReflectiveOperationException {
        String hook = HOOKS.get(kind);
        if (hook.startsWith(ADAPTER)) {
            isOnPlatform = true;
            hearPlatform(subject, result);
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

    private static void hearPlatform(Object test, Object result) throws ReflectiveOperationException {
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

    /** By a public type, since the object's own class may not be. */
    private static Object get(Object object, String type, String getter) throws ReflectiveOperationException {
        return Class.forName(type, false, object.getClass().getClassLoader()).getMethod(getter).invoke(object);
    }
}
