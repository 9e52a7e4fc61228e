//! Functions applied value by value.

use std::cell::Cell;

use super::{Array, outlined, special};
use crate::graph::Map;
use crate::lanes::Real;

/// An argument of a loop: an array, or one value kept in a register.
pub(super) trait Source<R>: Copy {
    fn at(self, index: usize) -> R;
}

impl<R: Real> Source<R> for Array<'_, R> {
    #[inline(always)]
    fn at(self, index: usize) -> R {
        self[index].get()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Repeated<R>(pub R);

impl<R: Real> Source<R> for Repeated<R> {
    #[inline(always)]
    fn at(self, _: usize) -> R {
        self.0
    }
}

/// Compiles `$body` for each way that the named arrays can be long or single.
macro_rules! with_sources {
    ($length:ident, [] $body:block) => {
        $body
    };
    ($length:ident, [$first:ident $($rest:ident)*] $body:block) => {
        if let [single] = $first {
            let $first = super::map::Repeated(single.get());
            with_sources!($length, [$($rest)*] $body)
        } else {
            let $first = &$first[..$length];
            with_sources!($length, [$($rest)*] $body)
        }
    };
}
pub(super) use with_sources;

/// The larger of the two, and NaN if either is.
#[inline(always)]
pub(super) fn larger<R: Real>(a: R, b: R) -> R {
    R::select(a.less_equal(b), b, R::select(b.less(a), a, R::splat(f64::NAN)))
}

#[inline(always)]
fn minor_share<R: Real>(a: R, b: R) -> R {
    let odds = (-(a - b).abs()).exp();
    // Equal infinities have no difference, and no share to speak of.
    R::select(odds.equal(odds), odds / (odds + 1.0), R::splat(0.0))
}

#[inline(always)]
fn ln_1p_square<R: Real>(a: R) -> R {
    let is_huge = R::splat(1e150).less(a.abs());
    R::select(is_huge, a.abs(), a * a).ln_1p() * R::select(is_huge, R::splat(2.0), R::splat(1.0))
}

/// Defines each function once, for single values and for arrays. Those marked `hot` get a loop for
/// each mix of long and single arguments; the rest share one.
macro_rules! functions {
    ($a:ident $b:ident $c:ident; hot { $($hot:pat, [$($source:ident)*] => $formula:expr;)* } rare { $($rare:pat => $rare_formula:expr;)* }) => {
        #[inline(always)]
        pub(in crate::compile) fn map_one<R: Real>(map: Map, $a: &Cell<R>, $b: &Cell<R>, $c: &Cell<R>) -> R {
            match map {
                $($hot => {
                    $(let $source = $source.get();)*
                    $formula
                })*
                _ => rare_one(map, $a.get(), $b.get(), $c.get()),
            }
        }

        #[inline(always)]
        fn rare_one<R: Real>(map: Map, $a: R, $b: R, $c: R) -> R {
            outlined!(match map {
                $($rare => $rare_formula,)*
                _ => R::splat(f64::NAN),
            })
        }

        #[inline(always)]
        pub(in crate::compile) fn map<R: Real>(map: Map, output: Array<'_, R>, $a: Array<'_, R>, $b: Array<'_, R>, $c: Array<'_, R>) {
            let length = output.len();
            match map {
                $($hot => with_sources!(length, [$($source)*] {
                    for (index, output) in output.iter().enumerate() {
                        $(let $source = $source.at(index);)*
                        output.set($formula);
                    }
                }),)*
                _ => {
                    for (index, output) in output.iter().enumerate() {
                        let at = |array: Array<'_, R>| index.min(array.len() - 1);
                        output.set(rare_one(map, $a[at($a)].get(), $b[at($b)].get(), $c[at($c)].get()));
                    }
                }
            }
        }
    };
}

functions! {
    a b c;
    hot {
        Map::Add, [a b] => a + b;
        Map::Subtract, [a b] => a - b;
        Map::Multiply, [a b] => a * b;
        Map::MultiplyAdd, [a b c] => a.mul_add(b, c);
        Map::Weigh, [a b] => R::select(a.equal(R::splat(0.0)), a, a * b);
        Map::Reciprocal, [a] => a.recip();
        Map::Sqrt, [a] => a.sqrt();
        Map::Exp, [a] => a.exp();
        Map::Ln, [a] => a.ln();
        Map::Abs, [a] => a.abs();
        Map::Less, [a b] => R::select(a.less(b), R::splat(1.0), R::splat(0.0));
        Map::Require, [a b] => R::select(a.less_equal(b), R::splat(0.0), R::splat(f64::NEG_INFINITY));
        Map::Select, [a b c] => R::select(a.equal(R::splat(0.0)), c, b);
        Map::Shift, [a b] => a.max(b);
        Map::Share, [a b c] => R::select(b.less(a), -c + 1.0, c);
        Map::MinorShare, [a b] => minor_share(a, b);
    }
    rare {
        Map::Divide => a / b;
        Map::ExpM1 => a.exp_m1();
        Map::Ln1p => a.ln_1p();
        Map::Ln1pSquare => ln_1p_square(a);
        Map::LogAddExp => larger(a, b) - (-c).ln_1p();
        Map::Power => R::from_fn(|lane| a.lane(lane).powf(b.lane(lane)));
        Map::StirlingError => special::stirling_error(a);
        Map::StirlingSlope => special::stirling_slope(a);
        Map::Special(function) => a.map(special::function(function));
    }
}
