package inquest.agent;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.function.Function;

/** Responds to each line of standard input with a line on standard output. Other code cannot use those streams. */
final class Channel {
    private Channel() {
    }

    /** A request has space-separated fields. An empty request only checks that the JVM has started. */
    static void serve(Function<String[], String> answer) throws IOException {
        System.setIn(new ByteArrayInputStream(new byte[0]));
        System.setOut(new PrintStream(new OutputStream() {
            @Override
            public void write(int ignored) {
            }
        }));
        OutputStream out = new FileOutputStream(FileDescriptor.out);
        BufferedReader in =
            new BufferedReader(new InputStreamReader(new FileInputStream(FileDescriptor.in), StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String text = line.isEmpty() ? "{}" : answer.apply(line.split(" ", -1));
            out.write((text + "\n").getBytes(StandardCharsets.UTF_8));
        }
        Runtime.getRuntime().halt(0);
    }

    /** Decodes a hexadecimal field as UTF-8. */
    static String decode(String field) {
        byte[] bytes = new byte[field.length() / 2];
        for (int at = 0; at < bytes.length; at++) {
            int high = Character.digit(field.charAt(2 * at), 16);
            bytes[at] = (byte) (high << 4 | Character.digit(field.charAt(2 * at + 1), 16));
        }
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
