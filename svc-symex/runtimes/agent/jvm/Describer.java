package inquest.agent;

import java.util.Arrays;
import java.util.IntSummaryStatistics;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.InnerClassNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.MethodNode;

/** Describes a class's API in JSON, whichever language it was written in. */
final class Describer {
    private static final int MAX_TEXT_LENGTH = 60;

    private Describer() {
    }

    static String describe(ClassNode node) {
        int access = node.access;
        for (InnerClassNode inner : node.innerClasses) {
            if (inner.name.equals(node.name)) {
                access = inner.outerName == null ? Opcodes.ACC_PRIVATE : inner.access;
            }
        }
        StringJoiner methods = new StringJoiner(",", "[", "]");
        StringJoiner texts = new StringJoiner(",", "[", "]");
        for (MethodNode method : node.methods) {
            if ((method.access & Opcodes.ACC_SYNTHETIC) == 0 && !"<clinit>".equals(method.name)) {
                methods.add(describe(method));
            }
            int line = 0;
            for (AbstractInsnNode instruction : method.instructions.toArray()) {
                line = instruction instanceof LineNumberNode ? ((LineNumberNode) instruction).line : line;
                String text = textOf(instruction);
                if (text != null && text.length() <= MAX_TEXT_LENGTH) {
                    texts.add("[" + line + "," + Probe.quote(text) + "]");
                }
            }
        }
        StringJoiner constants = new StringJoiner(",", "[", "]");
        for (FieldNode field : node.fields) {
            int wanted = Opcodes.ACC_PUBLIC | Opcodes.ACC_STATIC;
            if ((field.access & wanted) == wanted) {
                constants.add(list(Stream.of(field.name, Type.getType(field.desc).getClassName())));
            }
        }
        Stream<String> bases = Stream.concat(Stream.of(node.superName).filter(Objects::nonNull), node.interfaces.stream());
        return "{\"name\":" + Probe.quote(node.name.replace('/', '.')) + ",\"access\":" + access
            + ",\"bases\":" + list(bases.map(name -> name.replace('/', '.')))
            + ",\"methods\":" + methods + ",\"constants\":" + constants + ",\"texts\":" + texts + "}";
    }

    private static String describe(MethodNode method) {
        IntSummaryStatistics lines = linesOf(method);
        return "{\"name\":" + Probe.quote(method.name) + ",\"access\":" + method.access
            + ",\"parameters\":" + list(Arrays.stream(Type.getArgumentTypes(method.desc)).map(Type::getClassName))
            + ",\"result\":" + Probe.quote(Type.getReturnType(method.desc).getClassName())
            + ",\"lines\":" + (lines.getCount() == 0 ? "null" : "[" + lines.getMin() + "," + lines.getMax() + "]") + "}";
    }

    static IntSummaryStatistics linesOf(MethodNode method) {
        return linesOf(Arrays.stream(method.instructions.toArray()));
    }

    static IntSummaryStatistics linesOf(Stream<AbstractInsnNode> code) {
        return code.filter(LineNumberNode.class::isInstance).mapToInt(it -> ((LineNumberNode) it).line).summaryStatistics();
    }

    /** The string that an instruction loads, or null. */
    static String textOf(AbstractInsnNode instruction) {
        Object constant = instruction instanceof LdcInsnNode ? ((LdcInsnNode) instruction).cst : null;
        return constant instanceof String ? (String) constant : null;
    }

    private static String list(Stream<String> names) {
        return names.map(Probe::quote).collect(Collectors.joining(",", "[", "]"));
    }
}
