package inquest.spectra;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;

/** Adds calls of the recorder to a class file. Chapter 4 of the JVM's specification has the layout. */
final class ClassRewriter {
    private static final String[][] CALLS = {
        {"hit", "(II)V"}, {"event", "(ILjava/lang/Object;Ljava/lang/Object;)V"}, {"refuse", "()V"},
    };
    private static final int HIT = 0;
    private static final int EVENT = 1;
    private static final int REFUSE = 2;
    /** By tag, the bytes of each kind of constant but a text. */
    private static final int[] CONSTANT_BYTES = {0, 0, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};
    private static final int TEXT = 1;
    private static final int CLASS = 7;
    private static final int METHOD = 10;
    private static final int NAME_AND_TYPE = 12;
    private static final int BRIDGE = 0x40;
    private static final byte NULL = 0x01;
    private static final byte PUSH = 0x11;
    private static final byte LOAD_FIRST = 0x2b;
    private static final byte LOAD_SECOND = 0x2c;
    private static final byte CALL = (byte) 0xb8;

    private final String name;
    private final ByteBuffer in;
    private final boolean wantsProbes;
    private final Map<Integer, String> texts = new HashMap<>();
    private int constants;
    private String file;

    ClassRewriter(String name, byte[] bytes, boolean wantsProbes) {
        this.name = name;
        this.in = ByteBuffer.wrap(bytes);
        this.wantsProbes = wantsProbes;
    }

    byte[] rewrite() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(bytes);
        readConstants();
        int poolEnd = in.position();
        out.write(in.array(), 0, 8);
        out.writeShort(constants + 2 + 4 * CALLS.length);
        out.write(in.array(), 10, poolEnd - 10);
        writeConstants(out);

        skip(6);
        skip(2 * in.getChar());
        skipMembers();
        int methodsStart = in.position();
        skipMembers();
        readSourceFile();
        in.position(methodsStart);
        out.write(in.array(), poolEnd, methodsStart + 2 - poolEnd);
        for (int left = in.getChar(); left > 0; left--) {
            rewriteMethod(out);
        }
        out.write(in.array(), in.position(), in.remaining());
        return bytes.toByteArray();
    }

    private void readConstants() {
        skip(8);
        constants = in.getChar();
        if (constants + 2 + 4 * CALLS.length > Character.MAX_VALUE) {
            throw new IllegalArgumentException("it has too many constants");
        }
        int index = 1;
        while (index < constants) {
            int tag = in.get();
            if (tag == TEXT) {
                texts.put(index, new String(take(in.getChar()), StandardCharsets.UTF_8));
            }
            skip(CONSTANT_BYTES[tag]);
            // A long or a double takes two places.
            index += CONSTANT_BYTES[tag] == 8 ? 2 : 1;
        }
    }

    private void writeConstants(DataOutputStream out) throws IOException {
        out.writeByte(TEXT);
        out.writeUTF("inquest/spectra/Recorder");
        out.writeByte(CLASS);
        out.writeShort(constants);
        for (int call = 0; call < CALLS.length; call++) {
            for (String text : CALLS[call]) {
                out.writeByte(TEXT);
                out.writeUTF(text);
            }
            out.writeByte(NAME_AND_TYPE);
            out.writeShort(reference(call) - 3);
            out.writeShort(reference(call) - 2);
            out.writeByte(METHOD);
            out.writeShort(constants + 1);
            out.writeShort(reference(call) - 1);
        }
    }

    private int reference(int call) {
        return constants + 5 + 4 * call;
    }

    private void skipMembers() {
        for (int members = in.getChar(); members > 0; members--) {
            skip(6);
            for (int attributes = in.getChar(); attributes > 0; attributes--) {
                skip(2);
                skip(in.getInt());
            }
        }
    }

    private void readSourceFile() {
        file = name.split("\\$", 2)[0] + ".java";
        for (int attributes = in.getChar(); attributes > 0; attributes--) {
            String attribute = text(in);
            ByteBuffer content = ByteBuffer.wrap(take(in.getInt()));
            if ("SourceFile".equals(attribute)) {
                file = name.substring(0, name.lastIndexOf('/') + 1) + text(content);
            }
        }
    }

    private void rewriteMethod(DataOutputStream out) throws IOException {
        out.write(in.array(), in.position(), 8);
        boolean isBridge = (in.getChar() & BRIDGE) != 0;
        String method = text(in);
        String descriptor = text(in);
        for (int attributes = in.getChar(); attributes > 0; attributes--) {
            out.write(in.array(), in.position(), 2);
            String attribute = text(in);
            byte[] content = take(in.getInt());
            if ("Code".equals(attribute) && !isBridge) {
                CodeRewriter code = new CodeRewriter(content, texts);
                content = code.insert(insertions(code, method, descriptor));
            }
            out.writeInt(content.length);
            out.write(content);
        }
    }

    /** By offset, the code to run before the instruction there. */
    private Map<Integer, byte[]> insertions(CodeRewriter code, String method, String descriptor) {
        Map<Integer, byte[]> insertions = new TreeMap<>();
        // A class is initialised once, and its lines would go to whichever test needs it first.
        if (wantsProbes && !"<clinit>".equals(method)) {
            String function = name.replace('/', '.') + "." + method.replaceFirst("^lambda\\$([^$]+)\\$.*", "$1");
            for (Map.Entry<Integer, Integer> start : code.lineStarts().entrySet()) {
                int probe = Recorder.register(file, start.getValue(), function);
                ByteBuffer call = ByteBuffer.allocate(9).put(PUSH).putShort((short) (probe >> Recorder.HALF_BITS));
                call.put(PUSH).putShort((short) (probe % (1 << Recorder.HALF_BITS)));
                insertions.put(start.getKey(), ending(call, HIT));
            }
        }
        int kind = Junit.kindOf(name + "#" + method);
        if (kind >= 0) {
            boolean hasTwoArguments = descriptor.indexOf(';') != descriptor.lastIndexOf(';');
            ByteBuffer call = ByteBuffer.allocate(8).put(PUSH).putShort((short) kind).put(LOAD_FIRST);
            insertions.put(0, ending(call.put(hasTwoArguments ? LOAD_SECOND : NULL), EVENT));
        } else if (Recorder.hasCrashed(name + "#" + method)) {
            insertions.put(0, ending(ByteBuffer.allocate(3), REFUSE));
        }
        return insertions;
    }

    private byte[] ending(ByteBuffer arguments, int call) {
        return arguments.put(CALL).putShort((short) reference(call)).array();
    }

    private String text(ByteBuffer from) {
        return texts.get((int) from.getChar());
    }

    private byte[] take(int count) {
        skip(count);
        return Arrays.copyOfRange(in.array(), in.position() - count, in.position());
    }

    private void skip(int count) {
        in.position(in.position() + count);
    }
}
