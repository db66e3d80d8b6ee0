package inquest.spectra;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Inserts code into a method's Code attribute. What is inserted leaves the stack and the variables as they were,
 * so jumps, handlers and the verifier's frames only move.
 */
final class CodeRewriter {
    /** By opcode, each instruction's length, or 0 where that varies. */
    private static final String LENGTHS =
        "1111111111111111" + "2323322222111111" + "1111111111111111" + "1111112222211111"
        + "1111111111111111" + "1111111111111111" + "1111111111111111" + "1111111111111111"
        + "1111311111111111" + "1111111113333333" + "3333333332001111" + "1133333335532311"
        + "3311043355";
    private static final int INCREMENT = 0x84;
    private static final int FIRST_JUMP = 0x99;
    private static final int LAST_JUMP = 0xa8;
    private static final int TABLE_SWITCH = 0xaa;
    private static final int LOOKUP_SWITCH = 0xab;
    private static final int WIDE = 0xc4;
    private static final int IF_NULL = 0xc6;
    private static final int FIRST_WIDE_JUMP = 0xc8;
    private static final int ONE_ITEM_FRAME = 64;
    private static final int WIDE_ONE_ITEM_FRAME = 247;
    private static final int WIDE_SAME_FRAME = 251;
    private static final int FULL_FRAME = 255;
    private static final int OBJECT_TYPE = 7;
    private static final int UNINITIALISED_TYPE = 8;
    private static final int CODE_START = 8;
    private static final int MOST_PUSHED = 3;

    private final ByteBuffer in;
    private final Map<Integer, String> texts;
    private final int length;
    /** By old offset, where the code inserted there starts, and where the instruction itself does. */
    private final int[] targets;
    private final int[] instructions;

    CodeRewriter(byte[] attribute, Map<Integer, String> texts) {
        this.in = ByteBuffer.wrap(attribute);
        this.texts = texts;
        this.length = in.getInt(4);
        this.targets = new int[length + 1];
        this.instructions = new int[length + 1];
    }

    /** By offset, the line that starts there. */
    Map<Integer, Integer> lineStarts() {
        Map<Integer, Integer> starts = new TreeMap<>();
        for (ByteBuffer attribute : attributes()) {
            if ("LineNumberTable".equals(texts.get((int) attribute.getChar(0)))) {
                for (int at = 8; at < attribute.limit(); at += 4) {
                    starts.put((int) attribute.getChar(at), (int) attribute.getChar(at + 2));
                }
            }
        }
        return starts;
    }

    /** A method that would grow past the reach of a jump stays as it is. */
    byte[] insert(Map<Integer, byte[]> insertions) {
        int end = 0;
        for (int at = 0; at < length; at += lengthAt(at, at)) {
            targets[at] = end;
            instructions[at] = end + insertions.getOrDefault(at, new byte[0]).length;
            end = instructions[at] + lengthAt(at, instructions[at]);
        }
        targets[length] = end;
        if (insertions.isEmpty() || end > Short.MAX_VALUE) {
            return in.array();
        }
        // A frame's header may grow from one byte to three.
        ByteBuffer out = ByteBuffer.allocate(3 * in.limit() + end);
        out.putChar((char) (in.getChar(0) + MOST_PUSHED)).putChar(in.getChar(2)).putInt(end);
        for (int at = 0; at < length; at += lengthAt(at, at)) {
            out.put(insertions.getOrDefault(at, new byte[0]));
            writeInstruction(at, out);
        }
        in.position(CODE_START + length);
        for (int handlers = copy(in, out); handlers > 0; handlers--) {
            out.putChar(target(in.getChar())).putChar(target(in.getChar())).putChar(target(in.getChar()));
            copy(in, out);
        }
        writeAttributes(out);
        return Arrays.copyOf(out.array(), out.position());
    }

    private int opcode(int at) {
        return in.get(CODE_START + at) & 0xff;
    }

    /** A switch's operands are aligned to four bytes. */
    private static int operandsOf(int at) {
        return at + 4 - at % 4;
    }

    /** The length that the instruction at an old offset has at the offset `placed`. */
    private int lengthAt(int at, int placed) {
        int operands = CODE_START + operandsOf(at);
        switch (opcode(at)) {
            case TABLE_SWITCH:
                return operandsOf(placed) - placed + 16 + 4 * (in.getInt(operands + 8) - in.getInt(operands + 4));
            case LOOKUP_SWITCH:
                return operandsOf(placed) - placed + 8 + 8 * in.getInt(operands + 4);
            case WIDE:
                return opcode(at + 1) == INCREMENT ? 6 : 4;
            default:
                return LENGTHS.charAt(opcode(at)) - '0';
        }
    }

    private void writeInstruction(int at, ByteBuffer out) {
        int opcode = opcode(at);
        int operand = CODE_START + at + 1;
        out.put((byte) opcode);
        if (opcode >= FIRST_WIDE_JUMP) {
            out.putInt(targets[at + in.getInt(operand)] - instructions[at]);
        } else if (opcode >= IF_NULL || opcode >= FIRST_JUMP && opcode <= LAST_JUMP) {
            out.putShort((short) (targets[at + in.getShort(operand)] - instructions[at]));
        } else if (opcode == TABLE_SWITCH || opcode == LOOKUP_SWITCH) {
            out.position(CODE_START + operandsOf(instructions[at]));
            for (int word = 0; operandsOf(at) + 4 * word < at + lengthAt(at, at); word++) {
                int value = in.getInt(CODE_START + operandsOf(at) + 4 * word);
                boolean isJump = word == 0 || word >= 3 && (opcode == TABLE_SWITCH || word % 2 == 1);
                out.putInt(isJump ? targets[at + value] - instructions[at] : value);
            }
        } else {
            out.put(in.array(), operand, lengthAt(at, at) - 1);
        }
    }

    /** Each with its name and length. */
    private List<ByteBuffer> attributes() {
        List<ByteBuffer> attributes = new ArrayList<>();
        int at = CODE_START + length + 4 + 8 * in.getChar(CODE_START + length);
        while (at < in.limit()) {
            int end = at + 6 + in.getInt(at + 2);
            attributes.add(ByteBuffer.wrap(Arrays.copyOfRange(in.array(), at, end)));
            at = end;
        }
        return attributes;
    }

    /** Those of other kinds would point at the wrong instructions, and nothing needs them to run. */
    private void writeAttributes(ByteBuffer out) {
        List<String> known = Arrays.asList("StackMapTable", "LineNumberTable", "LocalVariableTable");
        List<ByteBuffer> attributes = attributes();
        attributes.removeIf(attribute -> !known.contains(texts.get((int) attribute.getChar(0))));
        out.putChar((char) attributes.size());
        for (ByteBuffer attribute : attributes) {
            String name = texts.get(copy(attribute, out));
            int start = out.putInt(attribute.getInt()).position();
            int frame = -1;
            for (int entries = copy(attribute, out); entries > 0; entries--) {
                if ("StackMapTable".equals(name)) {
                    frame = writeFrame(attribute, frame, out);
                } else if ("LineNumberTable".equals(name)) {
                    out.putChar(target(attribute.getChar())).putChar(attribute.getChar());
                } else {
                    int first = attribute.getChar();
                    out.putChar(target(first)).putChar((char) (target(first + attribute.getChar()) - target(first)));
                    out.putInt(attribute.getInt()).putChar(attribute.getChar());
                }
            }
            out.putInt(start - 4, out.position() - start);
        }
    }

    /** Writes the frame that follows the one at an old offset, and gives its own. */
    private int writeFrame(ByteBuffer frames, int previous, ByteBuffer out) {
        int type = frames.get() & 0xff;
        boolean isShort = type < WIDE_ONE_ITEM_FRAME;
        int at = previous + 1 + (isShort ? type % ONE_ITEM_FRAME : frames.getChar());
        if (isShort) {
            type = type < ONE_ITEM_FRAME ? WIDE_SAME_FRAME : WIDE_ONE_ITEM_FRAME;
        }
        out.put((byte) type).putChar((char) (targets[at] - (previous < 0 ? 0 : targets[previous] + 1)));
        if (type == FULL_FRAME) {
            writeTypes(frames, copy(frames, out), out);
            writeTypes(frames, copy(frames, out), out);
        } else {
            writeTypes(frames, type == WIDE_ONE_ITEM_FRAME ? 1 : type - WIDE_SAME_FRAME, out);
        }
        return at;
    }

    private void writeTypes(ByteBuffer frames, int count, ByteBuffer out) {
        for (int left = count; left > 0; left--) {
            byte type = frames.get();
            out.put(type);
            if (type == OBJECT_TYPE) {
                copy(frames, out);
            } else if (type == UNINITIALISED_TYPE) {
                out.putChar((char) instructions[frames.getChar()]);
            }
        }
    }

    private char target(int old) {
        return (char) targets[old];
    }

    /** Copies a number of two bytes, and gives it. */
    private static int copy(ByteBuffer from, ByteBuffer to) {
        char number = from.getChar();
        to.putChar(number);
        return number;
    }
}
