package inquest.agent;

import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodNode;

/** Reads and writes class files with ASM, and puts code at the start of a line. */
public final class ClassFiles {
    /** Where a class file has the low byte of its major version. */
    private static final int VERSION_AT = 7;

    private ClassFiles() {
    }

    /** ASM refuses a class of a newer JDK than it knows, although the instructions are the same. */
    public static ClassNode read(byte[] bytes) {
        byte[] older = bytes.clone();
        older[VERSION_AT] = (byte) Math.min(bytes[VERSION_AT], Opcodes.V1_8);
        ClassNode node = new ClassNode();
        new ClassReader(older).accept(node, 0);
        node.version = node.version & ~0xff | bytes[VERSION_AT];
        return node;
    }

    /** What was inserted must have no jumps, since the verifier's frames are kept as they are. */
    public static byte[] write(ClassNode node) {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        node.accept(writer);
        return writer.toByteArray();
    }

    /** The path of a class's source file below the root of the packages. */
    public static String sourceOf(ClassNode node) {
        if (node.sourceFile == null) {
            return node.name.split("\\$", 2)[0] + ".java";
        }
        return node.name.substring(0, node.name.lastIndexOf('/') + 1) + node.sourceFile;
    }

    /** A class is initialised once, so those lines would go to whichever test needs it first. A bridge has none. */
    public static boolean hasOwnLines(MethodNode method) {
        return !"<clinit>".equals(method.name) && (method.access & Opcodes.ACC_BRIDGE) == 0;
    }

    /** The code runs before the line does, so a line that throws still counts. */
    public static void insertAt(MethodNode method, LineNumberNode line, InsnList code) {
        AbstractInsnNode first = line;
        while (first != null && first.getOpcode() < 0) {
            first = first.getNext();
        }
        // The verifier knows a new object by the place of the instruction that makes it.
        if (first != null && first.getOpcode() == Opcodes.NEW) {
            method.instructions.insert(first, code);
        } else if (first != null) {
            method.instructions.insertBefore(first, code);
        }
    }
}
