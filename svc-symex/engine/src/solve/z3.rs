//! Z3's C API, loaded at run time, behind a safe interface.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::time::Duration;

use libloading::Library;

const LIBRARY_NAMES: [&str; 2] = ["libz3.so.4", "libz3.so"];
/// Z3 abandons a query that needs more memory than this.
const MAX_MEGABYTES: c_uint = 1024;

type Pointer = *mut c_void;
type Unary = unsafe extern "C" fn(Pointer, Pointer) -> Pointer;
type Binary = unsafe extern "C" fn(Pointer, Pointer, Pointer) -> Pointer;
type Ternary = unsafe extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> Pointer;
type Nullary = unsafe extern "C" fn(Pointer) -> Pointer;
type Count = unsafe extern "C" fn(Pointer, Pointer);
type Extend = unsafe extern "C" fn(Pointer, c_uint, Pointer) -> Pointer;
type ToInteger = unsafe extern "C" fn(Pointer, Pointer, Pointer, c_uint) -> Pointer;

macro_rules! api {
    ($($name:ident: $type:ty,)*) => {
        /// The functions that are used, each named as in `z3.h` without `Z3_`.
        pub(crate) struct Api {
            $($name: $type,)*
            _library: Library,
        }

        impl Api {
            fn bind(library: Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: each type is the one that Z3's headers declare, and the library stays loaded.
                    $($name: *unsafe { library.get::<$type>(concat!("Z3_", stringify!($name))) }
                        .map_err(|_| format!("libz3 lacks Z3_{}", stringify!($name)))?,)*
                    _library: library,
                })
            }
        }
    };
}

api! {
    mk_config: unsafe extern "C" fn() -> Pointer,
    del_config: unsafe extern "C" fn(Pointer),
    mk_context: Nullary,
    del_context: unsafe extern "C" fn(Pointer),
    set_error_handler: unsafe extern "C" fn(Pointer, extern "C" fn(Pointer, c_int)),
    mk_params: Nullary,
    params_inc_ref: Count,
    params_dec_ref: Count,
    params_set_uint: unsafe extern "C" fn(Pointer, Pointer, Pointer, c_uint),
    mk_string_symbol: unsafe extern "C" fn(Pointer, *const c_char) -> Pointer,
    mk_int_symbol: unsafe extern "C" fn(Pointer, c_int) -> Pointer,
    mk_solver_for_logic: Unary,
    solver_inc_ref: Count,
    solver_dec_ref: Count,
    solver_set_params: unsafe extern "C" fn(Pointer, Pointer, Pointer),
    solver_assert: unsafe extern "C" fn(Pointer, Pointer, Pointer),
    solver_check: unsafe extern "C" fn(Pointer, Pointer) -> c_int,
    solver_get_model: Unary,
    model_inc_ref: Count,
    model_dec_ref: Count,
    model_eval: unsafe extern "C" fn(Pointer, Pointer, Pointer, bool, *mut Pointer) -> bool,
    is_numeral_ast: unsafe extern "C" fn(Pointer, Pointer) -> bool,
    get_numeral_uint64: unsafe extern "C" fn(Pointer, Pointer, *mut u64) -> bool,
    mk_bv_sort: unsafe extern "C" fn(Pointer, c_uint) -> Pointer,
    mk_fpa_sort_32: Nullary,
    mk_fpa_sort_64: Nullary,
    mk_unsigned_int64: unsafe extern "C" fn(Pointer, u64, Pointer) -> Pointer,
    mk_const: Binary,
    mk_not: Unary,
    mk_ite: Ternary,
    mk_extract: unsafe extern "C" fn(Pointer, c_uint, c_uint, Pointer) -> Pointer,
    mk_zero_ext: Extend,
    mk_sign_ext: Extend,
    mk_eq: Binary,
    mk_concat: Binary,
    mk_bvadd: Binary,
    mk_bvsub: Binary,
    mk_bvmul: Binary,
    mk_bvudiv: Binary,
    mk_bvsdiv: Binary,
    mk_bvurem: Binary,
    mk_bvsrem: Binary,
    mk_bvshl: Binary,
    mk_bvlshr: Binary,
    mk_bvashr: Binary,
    mk_bvand: Binary,
    mk_bvor: Binary,
    mk_bvxor: Binary,
    mk_bvult: Binary,
    mk_bvule: Binary,
    mk_bvslt: Binary,
    mk_bvsle: Binary,
    mk_fpa_rne: Nullary,
    mk_fpa_rtz: Nullary,
    mk_fpa_add: Ternary,
    mk_fpa_sub: Ternary,
    mk_fpa_mul: Ternary,
    mk_fpa_div: Ternary,
    mk_fpa_eq: Binary,
    mk_fpa_lt: Binary,
    mk_fpa_to_fp_bv: Binary,
    mk_fpa_to_ieee_bv: Unary,
    mk_fpa_to_fp_float: Ternary,
    mk_fpa_to_fp_signed: Ternary,
    mk_fpa_to_fp_unsigned: Ternary,
    mk_fpa_to_sbv: ToInteger,
    mk_fpa_to_ubv: ToInteger,
}

/// Returns the system's Z3 library, or the reason why it cannot be loaded.
pub(crate) fn library() -> Result<&'static Api, &'static str> {
    static API: OnceLock<Result<Api, String>> = OnceLock::new();
    API.get_or_init(|| load(&LIBRARY_NAMES)).as_ref().map_err(String::as_str)
}

fn load(names: &[&str]) -> Result<Api, String> {
    // SAFETY: loading runs the library's initialisers, and Z3's only set up its own state.
    let library = names.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
    Api::bind(library.ok_or_else(|| format!("{} cannot be loaded; install libz3-4", names[0]))?)
}

/// A Z3 context. It owns every term that it creates, until it is dropped.
pub(super) struct Context {
    api: &'static Api,
    raw: NonNull<c_void>,
}

/// A bit-vector, a truth value or a float. Z3 checks the sorts, and a mismatch gives `None`.
#[derive(Clone, Copy)]
pub(super) struct Term<'c>(NonNull<c_void>, PhantomData<&'c Context>);

#[derive(Clone, Copy)]
pub(super) enum Logic {
    BitVectors,
    Floats,
}

/// Without a handler, Z3 ends the process on an error. With one, the call returns null.
extern "C" fn ignore_error(_context: Pointer, _code: c_int) {}

/// Calls a Z3 function with the context as its first argument. A null result becomes `None`.
macro_rules! make {
    ($context:ident . $function:ident $(, $argument:expr)*) => {{
        // SAFETY: the context is alive, and every pointer argument is one that it made and still owns.
        NonNull::new(unsafe { ($context.api.$function)($context.raw.as_ptr() $(, $argument)*) })
    }};
}

macro_rules! binary_terms {
    ($($method:ident: $function:ident,)*) => {
        $(pub(super) fn $method(&self, a: Term, b: Term) -> Option<Term<'_>> {
            make!(self.$function, a.raw(), b.raw()).map(Term::new)
        })*
    };
}

macro_rules! rounded_terms {
    ($($method:ident: $function:ident,)*) => {
        $(pub(super) fn $method(&self, a: Term, b: Term) -> Option<Term<'_>> {
            let mode = make!(self.mk_fpa_rne)?.as_ptr();
            make!(self.$function, mode, a.raw(), b.raw()).map(Term::new)
        })*
    };
}

macro_rules! conversions {
    (to_float: $($to_float:ident: $a:ident),*; to_integer: $($to_integer:ident: $b:ident),*) => {
        $(pub(super) fn $to_float(&self, term: Term, width: u8) -> Option<Term<'_>> {
            let (mode, sort) = (make!(self.mk_fpa_rne)?.as_ptr(), self.float_sort(width)?);
            make!(self.$a, mode, term.raw(), sort).map(Term::new)
        })*
        $(pub(super) fn $to_integer(&self, term: Term, width: u8) -> Option<Term<'_>> {
            let mode = make!(self.mk_fpa_rtz)?.as_ptr();
            make!(self.$b, mode, term.raw(), width.into()).map(Term::new)
        })*
    };
}

impl Term<'_> {
    fn new(raw: NonNull<c_void>) -> Self {
        Self(raw, PhantomData)
    }

    fn raw(self) -> Pointer {
        self.0.as_ptr()
    }
}

impl Context {
    pub(super) fn new(api: &'static Api) -> Option<Self> {
        // SAFETY: the configuration is checked, used once and freed, and so is the context before its use.
        unsafe {
            let config = NonNull::new((api.mk_config)())?;
            let raw = NonNull::new((api.mk_context)(config.as_ptr()));
            (api.del_config)(config.as_ptr());
            (api.set_error_handler)(raw?.as_ptr(), ignore_error);
            Some(Self { api, raw: raw? })
        }
    }

    pub(super) fn constant(&self, value: u64, width: u8) -> Option<Term<'_>> {
        let sort = make!(self.mk_bv_sort, width.into())?.as_ptr();
        make!(self.mk_unsigned_int64, value, sort).map(Term::new)
    }

    pub(super) fn variable(&self, number: u32, width: u8) -> Option<Term<'_>> {
        let name = make!(self.mk_int_symbol, number as c_int)?.as_ptr();
        let sort = make!(self.mk_bv_sort, width.into())?.as_ptr();
        make!(self.mk_const, name, sort).map(Term::new)
    }

    pub(super) fn not(&self, truth: Term) -> Option<Term<'_>> {
        make!(self.mk_not, truth.raw()).map(Term::new)
    }

    pub(super) fn ite(&self, truth: Term, then: Term, otherwise: Term) -> Option<Term<'_>> {
        make!(self.mk_ite, truth.raw(), then.raw(), otherwise.raw()).map(Term::new)
    }

    pub(super) fn extract(&self, term: Term, lowest: u32, width: u8) -> Option<Term<'_>> {
        let highest = lowest.checked_add(u32::from(width) - 1)?;
        make!(self.mk_extract, highest, lowest, term.raw()).map(Term::new)
    }

    pub(super) fn zero_extend(&self, term: Term, added: u8) -> Option<Term<'_>> {
        make!(self.mk_zero_ext, added.into(), term.raw()).map(Term::new)
    }

    pub(super) fn sign_extend(&self, term: Term, added: u8) -> Option<Term<'_>> {
        make!(self.mk_sign_ext, added.into(), term.raw()).map(Term::new)
    }

    binary_terms! {
        eq: mk_eq, concat: mk_concat, add: mk_bvadd, sub: mk_bvsub, mul: mk_bvmul, udiv: mk_bvudiv,
        sdiv: mk_bvsdiv, urem: mk_bvurem, srem: mk_bvsrem, shl: mk_bvshl, lshr: mk_bvlshr, ashr: mk_bvashr,
        and: mk_bvand, or: mk_bvor, xor: mk_bvxor, ult: mk_bvult, ule: mk_bvule, slt: mk_bvslt, sle: mk_bvsle,
        float_eq: mk_fpa_eq, float_lt: mk_fpa_lt,
    }

    rounded_terms! { float_add: mk_fpa_add, float_sub: mk_fpa_sub, float_mul: mk_fpa_mul, float_div: mk_fpa_div, }

    conversions! {
        to_float: resize_float: mk_fpa_to_fp_float, signed_to_float: mk_fpa_to_fp_signed,
            unsigned_to_float: mk_fpa_to_fp_unsigned;
        to_integer: float_to_signed: mk_fpa_to_sbv, float_to_unsigned: mk_fpa_to_ubv
    }

    pub(super) fn bits_as_float(&self, bits: Term, width: u8) -> Option<Term<'_>> {
        let sort = self.float_sort(width)?;
        make!(self.mk_fpa_to_fp_bv, bits.raw(), sort).map(Term::new)
    }

    pub(super) fn float_as_bits(&self, float: Term) -> Option<Term<'_>> {
        make!(self.mk_fpa_to_ieee_bv, float.raw()).map(Term::new)
    }

    fn float_sort(&self, width: u8) -> Option<Pointer> {
        if width == 32 { make!(self.mk_fpa_sort_32) } else { make!(self.mk_fpa_sort_64) }.map(NonNull::as_ptr)
    }

    fn symbol(&self, name: &CStr) -> Option<Pointer> {
        make!(self.mk_string_symbol, name.as_ptr()).map(NonNull::as_ptr)
    }

    /// Returns values that satisfy the assertions, with `None` for an unconstrained variable. Returns `None` if there
    /// is no solution or the time runs out.
    pub(super) fn solve(
        &self,
        logic: Logic,
        assertions: &[Term],
        variables: &[Term],
        timeout: Duration,
    ) -> Option<Vec<Option<u64>>> {
        const SATISFIABLE: c_int = 1;
        const WORK_PER_MILLISECOND: c_uint = 3000;
        let (api, context) = (self.api, self.raw.as_ptr());
        let logic = self.symbol(match logic {
            Logic::BitVectors => c"QF_BV",
            Logic::Floats => c"QF_FPBV",
        })?;
        let milliseconds = c_uint::try_from(timeout.as_millis()).unwrap_or(c_uint::MAX).max(1);
        // Unlike elapsed time, Z3's resource count does not depend on the machine.
        let (name, limit) = match inquest_symex_search::clock::is_simulated() {
            true => (c"rlimit", milliseconds.saturating_mul(WORK_PER_MILLISECOND)),
            false => (c"timeout", milliseconds),
        };
        inquest_symex_search::clock::charge(|| timeout / 2);
        let limits = [(self.symbol(name)?, limit), (self.symbol(c"max_memory")?, MAX_MEGABYTES)];
        // SAFETY: every object is checked for null, held by a reference while it is used, and released once.
        unsafe {
            let solver = NonNull::new((api.mk_solver_for_logic)(context, logic))?.as_ptr();
            (api.solver_inc_ref)(context, solver);
            let values = NonNull::new((api.mk_params)(context)).and_then(|params| {
                (api.params_inc_ref)(context, params.as_ptr());
                limits
                    .iter()
                    .for_each(|(name, it)| (api.params_set_uint)(context, params.as_ptr(), *name, *it));
                (api.solver_set_params)(context, solver, params.as_ptr());
                (api.params_dec_ref)(context, params.as_ptr());
                assertions.iter().for_each(|assertion| (api.solver_assert)(context, solver, assertion.raw()));
                if (api.solver_check)(context, solver) != SATISFIABLE {
                    return None;
                }
                let model = NonNull::new((api.solver_get_model)(context, solver))?.as_ptr();
                (api.model_inc_ref)(context, model);
                let value_of = |variable: &Term| {
                    let (mut term, mut value) = (std::ptr::null_mut(), 0);
                    let is_known = (api.model_eval)(context, model, variable.raw(), false, &mut term)
                        && (api.is_numeral_ast)(context, term)
                        && (api.get_numeral_uint64)(context, term, &mut value);
                    is_known.then_some(value)
                };
                let values = variables.iter().map(value_of).collect();
                (api.model_dec_ref)(context, model);
                Some(values)
            });
            (api.solver_dec_ref)(context, solver);
            values
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: terms borrow the context, so none is left.
        unsafe { (self.api.del_context)(self.raw.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_foreign_library_is_named() {
        assert!(load(&["libz3-absent.so"]).err().unwrap().contains("libz3-absent.so cannot be loaded"));
        assert!(load(&["libm.so.6"]).err().unwrap().contains("lacks Z3_mk_config"));
    }

    #[test]
    fn an_error_in_z3_is_survived() {
        let context = Context::new(library().unwrap()).unwrap();
        let (byte, word) = (context.variable(1, 8).unwrap(), context.constant(7, 16).unwrap());
        assert!(context.add(byte, word).is_none());
        let truth = context.eq(context.zero_extend(byte, 8).unwrap(), word).unwrap();
        let values = context.solve(Logic::BitVectors, &[truth], &[byte], Duration::from_secs(60));
        assert_eq!(values, Some(vec![Some(7)]));
    }

    #[test]
    fn a_hard_query_ends_at_its_timeout() {
        let context = Context::new(library().unwrap()).unwrap();
        let factors = [1, 2].map(|number| context.variable(number, 32).unwrap());
        let [a, b] = factors.map(|factor| context.zero_extend(factor, 32).unwrap());
        // This product of two primes of 32 bits takes Z3 far longer to factor.
        let product = context.constant(3_221_225_473 * 2_654_435_761, 64).unwrap();
        let truth = context.eq(context.mul(a, b).unwrap(), product).unwrap();
        assert_eq!(context.solve(Logic::BitVectors, &[truth], &factors, Duration::from_millis(20)), None);
    }
}
