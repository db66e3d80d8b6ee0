//! Reads the stacks that Xdebug adds to PHP's errors. They start with the outermost call.

use std::collections::VecDeque;

use super::frames::{frames_of, function_name};
use super::heading::Heading;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, is_number, last_lines};
use crate::reader::location::set_location;
use crate::{Frame, MAX_FRAMES};

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    call(lines[0])?;
    let (mut calls, mut end, mut previous) = (VecDeque::new(), 0, 0);
    for (index, line) in lines.iter().enumerate() {
        match call(line) {
            Some((number, call)) if number > previous => {
                calls.push_front(call);
                calls.truncate(MAX_FRAMES);
                (previous, end) = (number, index + 1);
            }
            None if index <= end + MAX_GAP_LINES => {}
            _ => break,
        }
    }
    // Nothing calls the script itself, and Xdebug gives it line 0.
    calls.iter_mut().filter(|call| call.line.is_none()).for_each(|call| call.file.clear());
    let heading = Heading::among(last_lines(before, MAX_MESSAGE_LINES));
    Some(heading.build_trace(frames_of(heading.site.clone(), calls.into()), end))
}

/// Reads `2. function(arguments) file:3`. In a log it follows the word `PHP`, and on a page it follows the time and the
/// memory use.
pub(super) fn call(line: &str) -> Option<(u32, Frame)> {
    let (head, text) =
        line.ends_with(|last: char| last.is_ascii_digit()).then(|| line.split_once(". "))??;
    let mut words = head.split_whitespace().rev();
    let number = words.next()?.parse().ok()?;
    let (callee, location) = text.split_once("() ").or_else(|| text.rsplit_once(") "))?;
    let mut frame = Frame { function: function_name(callee), ..Frame::default() };
    set_location(&mut frame, location);
    (words.next().is_some_and(|word| word == "PHP" || is_number(word)) && frame.file != location)
        .then_some((number, frame))
}
