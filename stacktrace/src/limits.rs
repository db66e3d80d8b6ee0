//! Keeps a trace that was not read from text within the same limits.

use crate::{Frame, MAX_FIELD_BYTES, MAX_FRAMES, MAX_MODULES, MAX_RELATED, MAX_THREADS, MAX_VALUES, Trace};

impl Trace {
    /// Cuts stacks at their outer end, and lists, names, paths and the message at theirs.
    pub fn bound(&mut self) {
        self.related.truncate(MAX_RELATED);
        self.threads.truncate(MAX_THREADS);
        self.modules.truncate(MAX_MODULES);
        self.values.truncate(MAX_VALUES);
        [&mut self.kind, &mut self.message, &mut self.command_line].into_iter().for_each(cut);
        for value in &mut self.values {
            cut(&mut value.name);
            value.content.truncate(MAX_FIELD_BYTES);
        }
        self.modules.iter_mut().for_each(|module| cut(&mut module.path));
        bound_stack(&mut self.frames);
        for stack in &mut self.related {
            cut(&mut stack.message);
            bound_stack(&mut stack.frames);
        }
        self.threads.iter_mut().for_each(|thread| bound_stack(&mut thread.frames));
        self.bound_context();
    }
}

fn bound_stack(frames: &mut Vec<Frame>) {
    frames.truncate(MAX_FRAMES);
    for frame in frames {
        [&mut frame.function, &mut frame.file, &mut frame.module].into_iter().for_each(cut);
    }
}

fn cut(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_FIELD_BYTES));
}
