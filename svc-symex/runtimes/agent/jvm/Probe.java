package inquest.agent;

import java.util.ArrayList;
import java.util.List;

/** Records what instrumented code does, and supplies the running test's literals. */
public final class Probe {
    static final int MAX_SITES = 1 << 20;
    /** Separates the cases of a switch in one string constant. */
    static final String SEPARATOR = "\u001f";
    private static final int MAX_PAIRS = 600;
    private static final int MAX_PAIRS_A_SITE = 4;
    private static final int MAX_TEXT_LENGTH = 200;

    private static final byte[] COUNTS = new byte[MAX_SITES];
    private static final int[] TOUCHED = new int[MAX_SITES];
    private static final List<String> PAIRS = new ArrayList<>();

    private static int touchedCount;
    private static boolean isRecording;
    private static volatile boolean hasExpired;
    private static String[] literals = {};

    private Probe() {
    }

    public static void hit(int site) {
        if (hasExpired) {
            throw new IllegalThreadStateException("the test's time is up");
        }
        byte count = COUNTS[site];
        if (count == 0) {
            touch(site);
        }
        if (count < Byte.MAX_VALUE) {
            COUNTS[site] = (byte) (count + 1);
        }
    }

    /** Records a hit of site, site + 1 or site + 2 if the left operand is less, equal or greater. */
    public static void compare(int left, int right, int site) {
        compare((long) left, (long) right, site);
    }

    public static int compare(long left, long right, int site) {
        int order = Long.compare(left, right);
        if (isWanted(site + 1 + order)) {
            add(site, Long.toString(left), Long.toString(right));
        }
        return order;
    }

    /** Replaces the JVM's DCMPL or DCMPG instruction. The result is `unordered` if an operand is NaN. */
    public static int compare(double left, double right, int unordered, int site) {
        int order = left < right ? -1 : left > right ? 1 : left == right ? 0 : unordered;
        if (isWanted(site + 1 + order) && Double.isFinite(left) && Double.isFinite(right)) {
            add(site, Double.toString(left), Double.toString(right));
        }
        return order;
    }

    public static void compare(Object left, Object right, int site) {
        if (isShortText(left) && isShortText(right) && isWanted(left.equals(right) ? site + 1 : site)) {
            add(site, quote((String) left), quote((String) right));
        }
    }

    public static void cases(int subject, String cases, int site) {
        if (isRecording && isWanted(site)) {
            for (String value : cases.split(SEPARATOR)) {
                add(site, Integer.toString(subject), value);
            }
        }
    }

    public static void cases(String subject, String cases, int site) {
        if (isRecording && isShortText(subject) && isWanted(site)) {
            for (String value : cases.split(SEPARATOR)) {
                add(site, quote(subject), quote(value));
            }
        }
    }

    public static String text(int position) {
        return literals[position];
    }

    public static int integer(int position) {
        return Integer.parseInt(literals[position]);
    }

    public static long wide(int position) {
        return Long.parseLong(literals[position]);
    }

    public static double real(int position) {
        return Double.parseDouble(literals[position]);
    }

    /** Resets the recording for a new test. */
    static synchronized void begin(String[] given, boolean recordsPairs) {
        while (touchedCount > 0) {
            touchedCount--;
            COUNTS[TOUCHED[touchedCount]] = 0;
        }
        PAIRS.clear();
        literals = given;
        isRecording = recordsPairs;
        hasExpired = false;
    }

    /** Makes every later probe throw, which stops a slow test. */
    static void expire() {
        hasExpired = true;
    }

    static boolean hasExpired() {
        return hasExpired;
    }

    /** Appends the recording as members of a JSON object. */
    static synchronized void report(StringBuilder out) {
        out.append("\"comparisons\":[").append(String.join(",", PAIRS)).append("],\"hits\":[");
        for (int at = 0; at < touchedCount; at++) {
            out.append(at == 0 ? "[" : ",[").append(TOUCHED[at]).append(',').append(COUNTS[TOUCHED[at]]).append(']');
        }
        out.append(']');
    }

    /** Writes a JSON string in ASCII. Unpaired surrogates are replaced, since the reader rejects them. */
    static String quote(String text) {
        StringBuilder out = new StringBuilder("\"");
        for (int at = 0; at < text.length(); at++) {
            char letter = text.charAt(at);
            boolean isPaired = text.codePointAt(at) > Character.MAX_VALUE
                || at > 0 && text.codePointAt(at - 1) > Character.MAX_VALUE;
            if (letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\') {
                out.append(letter);
            } else {
                int code = Character.isSurrogate(letter) && !isPaired ? '?' : letter;
                out.append("\\u").append(Integer.toHexString(0x10000 | code), 1, 5);
            }
        }
        return out.append('"').toString();
    }

    private static synchronized void touch(int site) {
        if (touchedCount < MAX_SITES) {
            TOUCHED[touchedCount++] = site;
        }
    }

    private static boolean isShortText(Object value) {
        return value instanceof String && ((String) value).length() <= MAX_TEXT_LENGTH;
    }

    /** Counts a hit of a site, and returns whether to record its operands. */
    private static boolean isWanted(int site) {
        hit(site);
        return isRecording && COUNTS[site] <= MAX_PAIRS_A_SITE;
    }

    private static synchronized void add(int site, String left, String right) {
        if (PAIRS.size() < MAX_PAIRS) {
            PAIRS.add("[" + site + "," + left + "," + right + "]");
        }
    }
}
