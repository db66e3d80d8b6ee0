package inquest.agent;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.StringJoiner;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticListener;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.StandardLocation;
import javax.tools.ToolProvider;

/**
 * Compiles generated tests and instruments the project's classes. It keeps running, because javac is fast only after
 * warming up.
 *
 * <p>A request is `compile` with the name and text of each test, or `instrument` with the names of the source files to
 * instrument. All fields but the first are in hexadecimal. The response is JSON.
 */
public final class Builder {
    /** The last two options stop javac from giving up after the first phase that has an error. */
    private static final List<String> OPTIONS = Arrays.asList(
        "-g", "-proc:none", "-nowarn", "-Xmaxerrs", "100000", "-XDstringConcat=inline",
        "-XDshould-stop.ifError=FLOW", "-XDshouldStopPolicyIfError=FLOW");

    private final JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
    private final StandardJavaFileManager files = compiler.getStandardFileManager(null, Locale.ROOT, StandardCharsets.UTF_8);
    private final List<File> classPath = new ArrayList<>();
    private final File scratch;
    private final File out;

    private Builder(File agent, File scratch, File out) throws IOException {
        this.scratch = scratch;
        this.out = out;
        for (String entry : System.getenv("CLASSPATH").split(File.pathSeparator)) {
            classPath.add(new File(entry));
        }
        classPath.removeIf(entry -> !entry.isAbsolute() || !entry.exists());
        classPath.add(agent);
        files.setLocation(StandardLocation.CLASS_PATH, classPath);
        files.setLocation(StandardLocation.SOURCE_PATH, Collections.emptyList());
        files.setLocation(StandardLocation.CLASS_OUTPUT, Collections.singletonList(out));
    }

    /**
     * The arguments are the agent's directory, the scratch directory with the commit's classes, and the output
     * directory.
     */
    public static void main(String[] arguments) throws IOException {
        Channel.serve(new Builder(new File(arguments[0]), new File(arguments[1]), new File(arguments[2]))::answer);
    }

    private String answer(String[] request) {
        List<String> fields = new ArrayList<>();
        Arrays.stream(request).skip(1).forEach(field -> fields.add(Channel.decode(field)));
        if ("compile".equals(request[0])) {
            return compile(fields);
        }
        List<File> built = new ArrayList<>(classPath.subList(0, classPath.size() - 1));
        built.removeIf(entry -> !entry.isDirectory() || !entry.toPath().startsWith(scratch.toPath()));
        try {
            return new Instrumenter(out.toPath()).instrumentAll(built, fields);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Compiles tests. Returns each error as the test's position, or -1 if unknown, and a message. */
    private String compile(List<String> fields) {
        List<JavaFileObject> tests = new ArrayList<>();
        for (int at = 0; at < fields.size(); at += 2) {
            String text = fields.get(at + 1);
            tests.add(new SimpleJavaFileObject(URI.create("test:///" + fields.get(at)), JavaFileObject.Kind.SOURCE) {
                @Override
                public CharSequence getCharContent(boolean ignoresErrors) {
                    return text;
                }
            });
        }
        StringJoiner errors = new StringJoiner(",", "[", "]");
        DiagnosticListener<JavaFileObject> listener = found -> {
            if (found.getKind() == Diagnostic.Kind.ERROR) {
                errors.add("[" + tests.indexOf(found.getSource()) + "," + Probe.quote(found.getMessage(Locale.ROOT)) + "]");
            }
        };
        try {
            compiler.getTask(null, files, listener, OPTIONS, null, tests).call();
        } catch (RuntimeException error) {
            errors.add("[-1," + Probe.quote(error.toString()) + "]");
        }
        return errors.toString();
    }
}
