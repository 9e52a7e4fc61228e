//! Functions applied value by value.

use std::cell::Cell;

use super::{Array, outlined, special};
use crate::compile::execute::Frame;
use crate::compile::program::Slot;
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

#[inline(always)]
fn minor_share<R: Real>(a: R, b: R) -> R {
    let odds = (a - b).exp_of_minus_abs();
    // Equal infinities have no difference.
    R::select(a.equal(b), R::splat(0.5), odds / (odds + 1.0))
}

#[inline(always)]
fn ln_1p_square<R: Real>(a: R) -> R {
    let is_huge = R::splat(1e150).less(a.abs());
    R::select(is_huge, a.abs(), a * a).ln_1p() * R::select(is_huge, R::splat(2.0), R::splat(1.0))
}

/// Defines each function once, for single values and for arrays. Those marked `hot` get a loop for
/// each mix of long and single arguments; the rest share one.
macro_rules! functions {
    (
        $a:ident $b:ident $c:ident;
        hot { $($hot:pat, [$($source:ident)*] => $formula:expr;)* }
        rare { $($rare:pat => $rare_formula:expr;)* }
    ) => {
        #[inline(always)]
        pub(in crate::compile) fn map_one<R: Real>(
            map: Map,
            frame: Frame<'_, R>,
            [$a, $b, $c]: &[Slot; 3],
        ) -> R {
            match map {
                $($hot => {
                    $(let $source = frame.single($source).get();)*
                    $formula
                })*
                _ => {
                    let (output, [$a, $b, $c]) = ([Cell::new(R::splat(0.0))], [$a, $b, $c]);
                    rare(map, &output, [frame.view($a), frame.view($b), frame.view($c)]);
                    output[0].get()
                }
            }
        }

        #[inline(always)]
        pub(in crate::compile) fn map<R: Real>(
            map: Map,
            output: Array<'_, R>,
            frame: Frame<'_, R>,
            [$a, $b, $c]: &[Slot; 3],
        ) {
            let length = output.len();
            match map {
                $($hot => {
                    $(let $source = frame.view($source);)*
                    with_sources!(length, [$($source)*] {
                        for index in 0..length {
                            $(let $source = $source.at(index);)*
                            output[index].set($formula);
                        }
                    })
                })*
                _ => rare(map, output, [frame.view($a), frame.view($b), frame.view($c)]),
            }
        }

        #[inline(always)]
        fn rare<R: Real>(map: Map, output: Array<'_, R>, [$a, $b, $c]: [Array<'_, R>; 3]) {
            outlined!(for (index, output) in output.iter().enumerate() {
                let [$a, $b, $c] = [nearest($a, index), nearest($b, index), nearest($c, index)];
                output.set(match map {
                    $($rare => $rare_formula,)*
                    _ => R::splat(f64::NAN),
                });
            });
        }
    };
}

/// The value at `index`, or the only one.
#[inline(always)]
fn nearest<R: Real>(array: Array<'_, R>, index: usize) -> R {
    array[index.min(array.len() - 1)].get()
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
        Map::LogAddExp => a.max(b) - (-c).ln_1p();
        Map::Power => R::from_fn(|lane| a.lane(lane).powf(b.lane(lane)));
        Map::StirlingError => special::stirling_error(a);
        Map::StirlingSlope => special::stirling_slope(a);
        Map::Special(function) => a.map(special::function(function));
    }
}
