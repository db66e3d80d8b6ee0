package inquest.agent;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Set;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.JumpInsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.LookupSwitchInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TableSwitchInsnNode;

/** Writes copies of the project's classes that record their lines and comparisons. */
final class Instrumenter {
    /**
     * The limit on recorded cases. A long switch is a lookup table, whose other cases are of little use to a solver.
     */
    private static final int MAX_CASES = 48;
    private static final Set<String> TEXT_COMPARISONS = new HashSet<>(Arrays.asList(
        "java/lang/String.equals(Ljava/lang/Object;)Z",
        "java/lang/String.equalsIgnoreCase(Ljava/lang/String;)Z",
        "java/lang/String.startsWith(Ljava/lang/String;)Z",
        "java/lang/String.endsWith(Ljava/lang/String;)Z",
        "java/lang/String.contains(Ljava/lang/CharSequence;)Z",
        "java/lang/String.indexOf(Ljava/lang/String;)I",
        "java/util/Objects.equals(Ljava/lang/Object;Ljava/lang/Object;)Z",
        "kotlin/jvm/internal/Intrinsics.areEqual(Ljava/lang/Object;Ljava/lang/Object;)Z"));

    private final Path out;
    /**
     * The sites in JSON. Each has its line, the first line of its method and the last line of its block. The last two
     * are 0 for a comparison.
     */
    private final List<String> sites = new ArrayList<>();

    Instrumenter(Path out) {
        this.out = out;
    }

    /** Returns each source file in JSON, with its classes and sites. The sites are numbered in that order. */
    String instrumentAll(List<File> directories, Collection<String> names) throws IOException {
        Set<String> wanted = new HashSet<>(names);
        Set<String> seen = new HashSet<>();
        Map<String, List<byte[]>> sources = new TreeMap<>();
        for (File directory : directories) {
            try (Stream<Path> paths = Files.walk(directory.toPath())) {
                for (Path path : paths.filter(it -> it.toString().endsWith(".class")).collect(Collectors.toList())) {
                    byte[] bytes = Files.readAllBytes(path);
                    ClassNode node = ClassFiles.read(bytes);
                    if (wanted.contains(node.sourceFile) && seen.add(node.name)) {
                        sources.computeIfAbsent(ClassFiles.sourceOf(node), key -> new ArrayList<>()).add(bytes);
                    }
                }
            }
        }
        StringJoiner answer = new StringJoiner(",", "[", "]");
        for (Map.Entry<String, List<byte[]>> source : sources.entrySet()) {
            int first = sites.size();
            StringJoiner classes = new StringJoiner(",", "[", "]");
            for (byte[] bytes : source.getValue()) {
                ClassNode node = ClassFiles.read(bytes);
                classes.add(Describer.describe(node));
                // A method may exceed the JVM's size limit. Its class then gets fewer probes, or none.
                if (!write(node, true)) {
                    write(ClassFiles.read(bytes), false);
                }
            }
            answer.add("{\"path\":" + Probe.quote(source.getKey()) + ",\"classes\":" + classes + ",\"sites\":"
                + sites.subList(first, sites.size()) + "}");
        }
        return answer.toString();
    }

    private boolean write(ClassNode node, boolean withComparisons) throws IOException {
        int first = sites.size();
        try {
            node.methods.stream().filter(ClassFiles::hasOwnLines).forEach(method -> instrument(method, withComparisons));
            byte[] bytes = ClassFiles.write(node);
            Path path = out.resolve(node.name + ".class");
            Files.createDirectories(path.getParent());
            Files.write(path, bytes);
            return true;
        } catch (RuntimeException error) {
            sites.subList(first, sites.size()).clear();
            return false;
        }
    }

    private void instrument(MethodNode method, boolean withComparisons) {
        AbstractInsnNode[] code = method.instructions.toArray();
        int[] ends = blockEnds(method.instructions, code);
        int first = Describer.linesOf(method).getMin();
        int line = 0;
        for (int at = 0; at < code.length; at++) {
            if (code[at] instanceof LineNumberNode) {
                line = ((LineNumberNode) code[at]).line;
                int last = Describer.linesOf(Arrays.stream(code, at, ends[at])).getMax();
                InsnList hit = call("hit", "(I)V", "[" + line + "," + first + "," + last + "]", 1);
                ClassFiles.insertAt(method, (LineNumberNode) code[at], hit);
            } else if (withComparisons && at > 0) {
                recordComparison(method.instructions, code, at, "[" + line + ",0,0]");
            }
        }
    }

    /** Finds the end of each instruction's block: the nearest later instruction that an earlier jump targets. */
    private static int[] blockEnds(InsnList list, AbstractInsnNode[] code) {
        int[] ends = new int[code.length];
        PriorityQueue<Integer> targets = new PriorityQueue<>();
        targets.add(code.length);
        for (int at = 0; at < code.length; at++) {
            while (targets.peek() <= at) {
                targets.remove();
            }
            ends[at] = targets.peek();
            targetsOf(code[at]).forEach(label -> targets.add(list.indexOf(label)));
        }
        return ends;
    }

    private static Stream<LabelNode> targetsOf(AbstractInsnNode node) {
        if (node instanceof TableSwitchInsnNode) {
            return Stream.concat(((TableSwitchInsnNode) node).labels.stream(), Stream.of(((TableSwitchInsnNode) node).dflt));
        } else if (node instanceof LookupSwitchInsnNode) {
            LookupSwitchInsnNode lookup = (LookupSwitchInsnNode) node;
            return Stream.concat(lookup.labels.stream(), Stream.of(lookup.dflt));
        }
        return node instanceof JumpInsnNode ? Stream.of(((JumpInsnNode) node).label) : Stream.empty();
    }

    private void recordComparison(InsnList list, AbstractInsnNode[] code, int at, String site) {
        AbstractInsnNode node = code[at];
        int opcode = node.getOpcode();
        boolean followsComparison = code[at - 1].getOpcode() >= Opcodes.LCMP && code[at - 1].getOpcode() <= Opcodes.DCMPG;
        if (opcode >= Opcodes.IF_ICMPEQ && opcode <= Opcodes.IF_ICMPLE) {
            list.insertBefore(node, call("compare", "(III)V", site, 3, new InsnNode(Opcodes.DUP2)));
        } else if (opcode >= Opcodes.IFLT && opcode <= Opcodes.IFLE && !followsComparison) {
            list.insertBefore(node, call("compare", "(III)V", site, 3, new InsnNode(Opcodes.DUP), new LdcInsnNode(0)));
        } else if (opcode == Opcodes.LCMP) {
            list.insertBefore(node, call("compare", "(JJI)I", site, 3));
            list.remove(node);
        } else if (opcode == Opcodes.DCMPL || opcode == Opcodes.DCMPG) {
            list.insertBefore(node, call("compare", "(DDII)I", site, 3, new LdcInsnNode(opcode == Opcodes.DCMPL ? -1 : 1)));
            list.remove(node);
        } else if (TEXT_COMPARISONS.contains(calledBy(node))) {
            String type = "(Ljava/lang/Object;Ljava/lang/Object;I)V";
            list.insertBefore(node, call("compare", type, site, 3, new InsnNode(Opcodes.DUP2)));
        } else if (opcode == Opcodes.TABLESWITCH || opcode == Opcodes.LOOKUPSWITCH) {
            recordCases(list, code, at, site);
        }
    }

    /** Records the cases of a switch. A switch on a string uses its hash code, and compares the strings only later. */
    private void recordCases(InsnList list, AbstractInsnNode[] code, int at, String site) {
        TableSwitchInsnNode table = code[at] instanceof TableSwitchInsnNode ? (TableSwitchInsnNode) code[at] : null;
        Set<Integer> keys = table == null
            ? new HashSet<>(((LookupSwitchInsnNode) code[at]).keys)
            : IntStream.rangeClosed(table.min, table.max).boxed().collect(Collectors.toSet());
        boolean isOnText = "java/lang/String.hashCode()I".equals(calledBy(code[at - 1]));
        Stream<?> values = isOnText
            ? Arrays.stream(code, at, code.length).map(Describer::textOf)
                .filter(it -> it != null && keys.contains(it.hashCode()))
            : keys.stream();
        String cases = values.limit(MAX_CASES).map(Object::toString).collect(Collectors.joining(Probe.SEPARATOR));
        String type = isOnText ? "(Ljava/lang/String;Ljava/lang/String;I)V" : "(ILjava/lang/String;I)V";
        if (!cases.isEmpty()) {
            InsnList record = call("cases", type, site, 1, new InsnNode(Opcodes.DUP), new LdcInsnNode(cases));
            list.insertBefore(code[isOnText ? at - 1 : at], record);
        }
    }

    private static String calledBy(AbstractInsnNode node) {
        MethodInsnNode call = node instanceof MethodInsnNode ? (MethodInsnNode) node : null;
        return call == null ? "" : call.owner + "." + call.name + call.desc;
    }

    /** Creates a call of a probe. Its last argument is the number of the first of `count` new sites. */
    private InsnList call(String name, String type, String site, int count, AbstractInsnNode... arguments) {
        if (sites.size() + count > Probe.MAX_SITES) {
            throw new IllegalStateException("there is no room for more sites");
        }
        InsnList list = new InsnList();
        Arrays.stream(arguments).forEach(list::add);
        list.add(new LdcInsnNode(sites.size()));
        list.add(new MethodInsnNode(Opcodes.INVOKESTATIC, "inquest/agent/Probe", name, type, false));
        IntStream.range(0, count).forEach(ignored -> sites.add(site));
        return list;
    }
}
