//! Decodes C string escapes, which gdb prints and many other languages share.

/// Decodes the text between a string's quotes. An unknown escape decodes to the character after the backslash.
pub fn unescape(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, after @ ..] = rest {
        rest = after;
        let (b'\\', [letter, after @ ..]) = (first, rest) else {
            bytes.push(*first);
            continue;
        };
        match letter {
            b'0'..=b'7' => bytes.push(take_number(&mut rest, 8, 3) as u8),
            b'x' | b'u' | b'U' => {
                rest = after;
                let digits = [2, 4, 8][usize::from(*letter != b'x') + usize::from(*letter == b'U')];
                match take_number(&mut rest, 16, digits) {
                    byte if *letter == b'x' => bytes.push(byte as u8),
                    code => {
                        bytes.extend(char::from_u32(code).unwrap_or('?').encode_utf8(&mut [0; 4]).bytes())
                    }
                }
            }
            _ => {
                rest = after;
                let control = b"abefnrtv".iter().position(|known| known == letter);
                let byte = control.map_or(*letter, |index| b"\x07\x08\x1b\x0c\n\r\t\x0b"[index]);
                // A backslash at the end of a line is a line continuation.
                bytes.extend((*letter != b'\n').then_some(byte));
            }
        }
    }
    bytes
}

fn take_number(rest: &mut &[u8], radix: u32, most_digits: usize) -> u32 {
    let digits = rest.iter().take(most_digits).map_while(|byte| char::from(*byte).to_digit(radix));
    let (count, number) = digits.fold((0, 0), |(count, number), digit| (count + 1, number * radix + digit));
    *rest = &rest[count..];
    number
}
