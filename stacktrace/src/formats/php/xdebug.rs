//! The stacks that Xdebug adds to PHP's errors. They begin with the outermost call.

use std::collections::VecDeque;

use super::{Heading, frames_of, function_name};
use crate::formats::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, is_number, last, set_place};
use crate::{Frame, MAX_FRAMES};

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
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
    let heading = Heading::among(last(before, MAX_MESSAGE_LINES));
    Some(heading.found(frames_of(heading.site.clone(), calls.into()), end))
}

/// Reads `2. function(arguments) file:3`, after the word `PHP` in a log or the time and the memory on a page.
pub(super) fn call(line: &str) -> Option<(u32, Frame)> {
    let (head, text) =
        line.ends_with(|last: char| last.is_ascii_digit()).then(|| line.split_once(". "))??;
    let mut words = head.split_whitespace().rev();
    let number = words.next()?.parse().ok()?;
    let (callee, place) = text.split_once("() ").or_else(|| text.rsplit_once(") "))?;
    let mut frame = Frame { function: function_name(callee), ..Frame::default() };
    set_place(&mut frame, place);
    (words.next().is_some_and(|word| word == "PHP" || is_number(word)) && frame.file != place)
        .then_some((number, frame))
}
