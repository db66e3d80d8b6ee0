//! The solving methods, with the names under which a search's summary reports them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Cache,
    Inversion,
    Descent,
    Text,
    Optimistic,
    Repair,
    Z3,
    Calls,
    Reruns,
}

impl Method {
    pub(crate) const ALL: [Method; 9] = {
        use Method::*;
        [Cache, Inversion, Descent, Text, Optimistic, Repair, Z3, Calls, Reruns]
    };

    pub(crate) fn name(self) -> &'static str {
        ["cache", "inversion", "descent", "text", "optimistic", "mending", "z3", "calls", "reruns"]
            [self as usize]
    }
}
