//! The fuel that it costs to move a value into or out of a guest.

use crate::facts::Text;
use crate::policy::sandbox::wire;

/// A string or a list needs an allocation on the other side.
const ALLOCATION: u64 = 50;

pub(super) trait Weight {
    /// Set if all values weigh the same, so that a list of them needs no walk.
    const FIXED: Option<u64> = None;

    fn weight(&self) -> u64;
}

macro_rules! fixed {
    ($($kind:ty),+) => {$(
        impl Weight for $kind {
            const FIXED: Option<u64> = Some(size_of::<Self>() as u64);

            fn weight(&self) -> u64 {
                size_of::<Self>() as u64
            }
        }
    )+};
}

fixed!((), bool, u8, u32, u64, i32, i64);
fixed!(wire::Standing, wire::Phase, wire::Cordon, wire::FailureStage, wire::WhichTarget);

impl Weight for wire::Availability {
    /// A flat charge for the case and its short text.
    fn weight(&self) -> u64 {
        24
    }
}

macro_rules! tuples {
    ($(($($kind:ident $at:tt),+))+) => {$(
        impl<$($kind: Weight),+> Weight for ($($kind,)+) {
            fn weight(&self) -> u64 {
                0 $(+ self.$at.weight())+
            }
        }
    )+};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

impl Weight for String {
    fn weight(&self) -> u64 {
        ALLOCATION + self.len() as u64
    }
}

impl Weight for Text {
    fn weight(&self) -> u64 {
        ALLOCATION + self.len() as u64
    }
}

impl<T: Weight> Weight for Vec<T> {
    fn weight(&self) -> u64 {
        ALLOCATION + T::FIXED.map_or_else(|| self.iter().map(T::weight).sum(), |each| each * self.len() as u64)
    }
}

impl<T: Weight> Weight for Option<T> {
    fn weight(&self) -> u64 {
        1 + self.as_ref().map_or(0, T::weight)
    }
}

impl<T: Weight, E: Weight> Weight for Result<T, E> {
    fn weight(&self) -> u64 {
        self.as_ref().map_or_else(E::weight, T::weight)
    }
}
