package inquest.spectra;

import java.io.File;
import java.io.IOException;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.net.URISyntaxException;
import java.net.URL;
import java.security.ProtectionDomain;
import java.util.regex.Pattern;

/** Puts a probe on each line of the project's classes, and hooks into JUnit, as they are loaded. */
public final class Agent implements ClassFileTransformer {
    private static final Pattern TEST_OUTPUT = Pattern.compile("/test-classes(/|$)|/classes/[^/]+/test(/|$)|-tests\\.jar$");
    private static final Pattern BUILT_JAR = Pattern.compile("/target/[^/]+\\.jar$");

    private final String root;

    private Agent(String root) {
        this.root = root;
    }

    public static void premain(String options, Instrumentation instrumentation) throws IOException {
        String root = System.getenv("INQUEST_SPECTRA_ROOT");
        if (root != null) {
            Recorder.begin(new File(System.getenv("INQUEST_SPECTRA")));
            instrumentation.addTransformer(new Agent(new File(root).getCanonicalPath() + "/"));
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (loader == null || name == null) {
            return null;
        }
        try {
            boolean isOwn = isOwn(domain);
            if (isOwn || Junit.hasHooks(name) || Recorder.hasCrashed(name)) {
                return new ClassRewriter(name, bytes, isOwn).rewrite();
            }
        } catch (IOException | URISyntaxException | RuntimeException error) {
            System.err.println("inquest: the lines of " + name + " are not recorded: " + error);
        }
        return null;
    }

    private boolean isOwn(ProtectionDomain domain) throws IOException, URISyntaxException {
        URL location = domain == null || domain.getCodeSource() == null ? null : domain.getCodeSource().getLocation();
        if (location == null || !"file".equals(location.getProtocol())) {
            return false;
        }
        String path = location.getPath();
        boolean isBuilt = path.endsWith("/") || BUILT_JAR.matcher(path).find();
        if (!isBuilt || TEST_OUTPUT.matcher(path).find()) {
            return false;
        }
        // Some loaders leave the blanks of a path as they are.
        File file = path.contains(" ") ? new File(path) : new File(location.toURI());
        return (file.getCanonicalPath() + "/").startsWith(root);
    }
}
