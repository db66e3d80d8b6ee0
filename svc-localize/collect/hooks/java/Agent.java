package inquest.spectra;

import java.io.File;
import java.io.IOException;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.net.URL;
import java.net.URLClassLoader;

/** Starts the recording. The transformer has its own class loader, so its ASM cannot clash with the project's. */
public final class Agent {
    private Agent() {
    }

    /** The options are the class path of the transformer. */
    public static void premain(String options, Instrumentation instrumentation)
        throws IOException, ReflectiveOperationException {
        String root = System.getenv("INQUEST_SPECTRA_ROOT");
        if (root == null) {
            return;
        }
        Recorder.begin(new File(System.getenv("INQUEST_SPECTRA")));
        String[] paths = options.split(File.pathSeparator);
        URL[] urls = new URL[paths.length];
        for (int at = 0; at < paths.length; at++) {
            urls[at] = new File(paths[at]).toURI().toURL();
        }
        Class<?> transformer = Class.forName("inquest.spectra.Transformer", true, new URLClassLoader(urls, null));
        Object instance = transformer.getConstructor(String.class).newInstance(new File(root).getCanonicalPath() + "/");
        instrumentation.addTransformer((ClassFileTransformer) instance);
    }
}
