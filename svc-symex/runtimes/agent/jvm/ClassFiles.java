package inquest.agent;

import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodNode;

/** Reads and writes class files with ASM, and inserts code at the start of a line. */
public final class ClassFiles {
    /** The offset of the low byte of a class file's major version. */
    private static final int VERSION_AT = 7;

    private ClassFiles() {
    }

    /**
     * Parses a class. The version is lowered while reading, because ASM rejects classes from JDKs newer than itself
     * although the instructions are the same.
     */
    public static ClassNode read(byte[] bytes) {
        byte[] older = bytes.clone();
        older[VERSION_AT] = (byte) Math.min(bytes[VERSION_AT], Opcodes.V1_8);
        ClassNode node = new ClassNode();
        new ClassReader(older).accept(node, 0);
        node.version = node.version & ~0xff | bytes[VERSION_AT];
        return node;
    }

    /** Writes a class. Inserted code must have no jumps, since the stack map frames are not recomputed. */
    public static byte[] write(ClassNode node) {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        node.accept(writer);
        return writer.toByteArray();
    }

    /** Returns the path of a class's source file, relative to the package root. */
    public static String sourceOf(ClassNode node) {
        if (node.sourceFile == null) {
            return node.name.split("\\$", 2)[0] + ".java";
        }
        return node.name.substring(0, node.name.lastIndexOf('/') + 1) + node.sourceFile;
    }

    /**
     * Whether a method's lines count as coverage. A static initialiser runs once, and would be credited to the first
     * test that uses the class. A bridge method has no lines of its own.
     */
    public static boolean hasOwnLines(MethodNode method) {
        return !"<clinit>".equals(method.name) && (method.access & Opcodes.ACC_BRIDGE) == 0;
    }

    /** Inserts code that runs before a line, so that a line that throws still counts. */
    public static void insertAt(MethodNode method, LineNumberNode line, InsnList code) {
        AbstractInsnNode first = line;
        while (first != null && first.getOpcode() < 0) {
            first = first.getNext();
        }
        // The verifier identifies an uninitialised object by the offset of its NEW instruction, so insert after it.
        if (first != null && first.getOpcode() == Opcodes.NEW) {
            method.instructions.insert(first, code);
        } else if (first != null) {
            method.instructions.insertBefore(first, code);
        }
    }
}
