//! Sort keys, and how a batch of them becomes the numbers that the host compares.

use crate::{Duration, Time};

/// A place in an order: lower keys go first.
///
/// Numbers, text, times, `false` and `true`, options (`None` goes last) and tuples of these all convert into one.
/// Keys that are compared should be made from the same types.
///
/// ```
/// # use usher_sdk::Key;
/// assert!(Key::from((1, "b")) < Key::from((2, "a")));
/// assert!(Key::from("b").reversed() < Key::from("a").reversed());
/// assert!(Key::from(Some("z")) < Key::from(None::<&str>));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(Form);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Number(i128),
    /// No such encoding is a prefix of another of its kind, so they can be joined and inverted.
    Bytes(Vec<u8>),
    None,
}

impl Key {
    /// No opinion. It goes after every other key.
    pub fn none() -> Self {
        Self(Form::None)
    }

    /// The key that sorts the other way round. [`Key::none`] stays last.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self(match self.0 {
            Form::Number(number) => Form::Number(-number),
            Form::Bytes(bytes) => Form::Bytes(bytes.into_iter().map(|byte| !byte).collect()),
            Form::None => Form::None,
        })
    }

    fn joined(parts: &[Self]) -> Self {
        let mut all = Vec::with_capacity(32);
        for part in parts {
            match &part.0 {
                Form::Number(number) => {
                    // Every number fits in 65 bits and a sign.
                    all.push(0);
                    all.extend_from_slice(&(number + (1 << 65)).to_be_bytes()[7..]);
                }
                Form::Bytes(bytes) => {
                    all.push(1);
                    all.extend_from_slice(bytes);
                }
                Form::None => all.push(2),
            }
        }
        Self(Form::Bytes(all))
    }
}

/// Numbers in the same order as the keys, equal where they are; none if no key has an opinion.
pub(crate) fn numbers(keys: &[Key]) -> Vec<i64> {
    if keys.iter().all(|key| key.0 == Form::None) {
        return Vec::new();
    }
    let plain = |key: &Key| match key.0 {
        Form::Number(number) => i64::try_from(number).ok().filter(|number| *number < i64::MAX),
        Form::Bytes(_) => None,
        Form::None => Some(i64::MAX),
    };
    keys.iter().map(plain).collect::<Option<_>>().unwrap_or_else(|| positions(keys))
}

fn positions(keys: &[Key]) -> Vec<i64> {
    // A heap takes a fraction of the code of the standard sort, and the controller compiles each module at load.
    let mut heap: std::collections::BinaryHeap<_> = keys.iter().zip(0..).collect();
    let mut positions = vec![0; keys.len()];
    let (mut position, mut previous) = (0, None);
    while let Some((key, index)) = heap.pop() {
        position -= i64::from(previous != Some(key));
        positions[index] = position;
        previous = Some(key);
    }
    positions
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Key {
            fn from(number: $integer) -> Self {
                Self(Form::Number(number as i128))
            }
        }
    )*};
}
from_integers!(bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl From<f64> for Key {
    fn from(number: f64) -> Self {
        let bits = number.to_bits().cast_signed();
        (if bits < 0 { -(bits & i64::MAX) } else { bits }).into()
    }
}

impl From<Time> for Key {
    fn from(time: Time) -> Self {
        time.unix_millis().into()
    }
}

impl From<Duration> for Key {
    fn from(duration: Duration) -> Self {
        duration.as_millis().into()
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        // UTF-8 has no byte 255, so shifting by one frees 0 to end the text.
        Self(Form::Bytes(text.bytes().map(|byte| byte + 1).chain([0]).collect()))
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Key>> From<Option<T>> for Key {
    fn from(option: Option<T>) -> Self {
        option.map_or_else(Self::none, Into::into)
    }
}

macro_rules! from_tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Into<Key>),*> From<($($part),*)> for Key {
            fn from(parts: ($($part),*)) -> Self {
                Self::joined(&[$(parts.$index.into()),*])
            }
        }
    )*};
}
from_tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_same_order<T: Into<Key> + PartialOrd + Copy + std::fmt::Debug>(values: &[T]) {
        let forward = numbers(&values.iter().map(|value| (*value).into()).collect::<Vec<_>>());
        let backward = numbers(&values.iter().map(|value| (*value).into().reversed()).collect::<Vec<_>>());
        for (i, a) in values.iter().enumerate() {
            for (j, b) in values.iter().enumerate() {
                assert_eq!(forward[i].partial_cmp(&forward[j]), a.partial_cmp(b), "{a:?} and {b:?}");
                assert_eq!(backward[j].partial_cmp(&backward[i]), a.partial_cmp(b), "{a:?} and {b:?}, reversed");
            }
        }
    }

    #[test]
    fn numbers_keep_the_order_of_their_keys_and_their_ties() {
        assert_same_order(&[3, -7, 0, 3]);
        assert_same_order(&[i64::MAX, i64::MIN, 0]);
        assert_same_order(&[u64::MAX, 0, 1 << 63, u64::MAX]);
        assert_same_order(&[0.5, -0.0, 0.0, -2.0, -1.5, f64::INFINITY]);
        assert_same_order(&["ab", "", "a", "a\0", "é", "b", "a"]);
        assert_same_order(&[("a", 2), ("ab", -1), ("a", -3), ("", i64::MIN), ("a", 2)]);
        assert_same_order(&[(u64::MAX, true, "x"), (0, false, "y"), (0, true, "")]);
    }

    #[test]
    fn no_opinion_goes_last_and_alone_is_an_empty_answer() {
        assert!(numbers(&[Key::none(), Key::none()]).is_empty());
        for key in [Key::from(i64::MAX), Key::from(5), Key::from("z")] {
            let ranked = numbers(&[Key::none(), key]);
            assert!(ranked[1] < ranked[0]);
        }
    }
}
