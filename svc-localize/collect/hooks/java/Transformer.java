package inquest.spectra;

import inquest.agent.ClassFiles;
import java.io.File;
import java.io.IOException;
import java.lang.instrument.ClassFileTransformer;
import java.net.URISyntaxException;
import java.net.URL;
import java.security.ProtectionDomain;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;

/** Instruments classes as they are loaded: it adds a probe to each line of the project, and hooks into JUnit. */
public final class Transformer implements ClassFileTransformer {
    private static final Pattern TEST_OUTPUT = Pattern.compile("/test-classes(/|$)|/classes/[^/]+/test(/|$)|-tests\\.jar$");
    private static final Pattern BUILT_JAR = Pattern.compile("/(target|build/libs)/[^/]+\\.jar$");

    private final String root;

    public Transformer(String root) {
        this.root = root;
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (loader == null || loader == Transformer.class.getClassLoader() || name == null) {
            return null;
        }
        try {
            boolean isOwn = isOwn(domain);
            if (isOwn || Junit.hasHooks(name) || Recorder.hasCrashed(name)) {
                ClassNode node = ClassFiles.read(bytes);
                node.methods.forEach(method -> rewrite(node, method, isOwn));
                return ClassFiles.write(node);
            }
        } catch (IOException | URISyntaxException | RuntimeException error) {
            System.err.println("inquest: the lines of " + name + " are not recorded: " + error);
        }
        return null;
    }

    private static void rewrite(ClassNode owner, MethodNode method, boolean wantsProbes) {
        if (method.instructions.size() == 0 || !ClassFiles.hasOwnLines(method)) {
            return;
        }
        String function = owner.name.replace('/', '.') + "." + method.name.replaceFirst("^lambda\\$([^$]+)\\$.*", "$1");
        for (AbstractInsnNode node : method.instructions.toArray()) {
            if (wantsProbes && node instanceof LineNumberNode && hasRoom(method)) {
                int probe = Recorder.register(ClassFiles.sourceOf(owner), ((LineNumberNode) node).line, function);
                ClassFiles.insertAt(method, (LineNumberNode) node, call("hit", "(I)V", new LdcInsnNode(probe)));
            }
        }
        int kind = Junit.kindOf(owner.name + "#" + method.name);
        if (kind >= 0) {
            boolean hasResult = Type.getArgumentTypes(method.desc).length > 1;
            AbstractInsnNode result = hasResult ? new VarInsnNode(Opcodes.ALOAD, 2) : new InsnNode(Opcodes.ACONST_NULL);
            String type = "(ILjava/lang/Object;Ljava/lang/Object;)V";
            AbstractInsnNode subject = new VarInsnNode(Opcodes.ALOAD, 1);
            method.instructions.insert(call("event", type, new LdcInsnNode(kind), subject, result));
        } else if (Recorder.hasCrashed(owner.name + "#" + method.name)) {
            method.instructions.insert(call("refuse", "()V"));
        }
    }

    /** Whether another probe fits. A method is limited to 64 KiB, and few instructions take over three bytes. */
    private static boolean hasRoom(MethodNode method) {
        return method.instructions.size() < Character.MAX_VALUE / 3;
    }

    private static InsnList call(String name, String type, AbstractInsnNode... arguments) {
        InsnList code = new InsnList();
        for (AbstractInsnNode argument : arguments) {
            code.add(argument);
        }
        code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, "inquest/spectra/Recorder", name, type, false));
        return code;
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
        // Some class loaders do not encode the spaces in a path.
        File file = path.contains(" ") ? new File(path) : new File(location.toURI());
        return (file.getCanonicalPath() + "/").startsWith(root);
    }
}
