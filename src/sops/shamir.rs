//! Joins the shares of several key groups.

use zeroize::Zeroizing;

use super::{DataKey, Error};

/// The data key from enough shares. Each is 32 y bytes and then x, over GF(2^8).
pub fn combine(shares: &[&[u8]]) -> Result<DataKey, Error> {
    let points = shares
        .iter()
        .map(|share| share.split_last().filter(|(_, ys)| ys.len() == 32))
        .collect::<Option<Vec<_>>>()
        .ok_or(Error::DataKey)?;
    let mut key = Zeroizing::new([0; 32]);
    for (index, (x, ys)) in points.iter().enumerate() {
        let mut weight = 1;
        for (_, (other, _)) in points.iter().enumerate().filter(|(at, _)| *at != index) {
            if x == other {
                return Err(Error::DataKey);
            }
            weight = multiply(weight, multiply(**other, invert(*x ^ *other)));
        }
        for (byte, y) in key.iter_mut().zip(*ys) {
            *byte ^= multiply(weight, *y);
        }
    }
    DataKey::new(&*key)
}

/// With AES's polynomial, and no branch on the operands.
fn multiply(mut a: u8, b: u8) -> u8 {
    let mut product = 0;
    for bit in 0..8 {
        product ^= a & ((b >> bit) & 1).wrapping_neg();
        a = (a << 1) ^ (0x1b & (a >> 7).wrapping_neg());
    }
    product
}

/// `a` to the power of 254.
fn invert(a: u8) -> u8 {
    let (mut square, mut product) = (a, 1);
    for _ in 1..8 {
        square = multiply(square, square);
        product = multiply(product, square);
    }
    product
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_points_of_a_line_give_the_key() {
        let share = |x: u8| [[7 ^ multiply(0x53, x); 32].as_slice(), &[x]].concat();
        for x in 2..=255 {
            assert_eq!(combine(&[&share(1), &share(x)]).unwrap().expose(), &[7; 32]);
        }
        assert!(combine(&[&share(1), &share(1)]).is_err());
        assert!(combine(&[&share(1), &[1, 2]]).is_err());
    }
}
