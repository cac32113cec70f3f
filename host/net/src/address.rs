use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Which addresses a grant lets a name resolve to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Public,
    /// An exact HTTPS host, whose certificate proves who it is.
    PublicOrPrivate,
    /// `localhost`.
    Loopback,
    /// The grant names the very address.
    Exactly(IpAddr),
}

#[derive(PartialEq)]
enum Range {
    Public,
    Private,
    Loopback,
    /// Link-local, cloud metadata, multicast, unspecified and reserved addresses.
    Special,
}

impl Reach {
    pub fn admits(self, address: IpAddr) -> bool {
        match self {
            Self::Public => range(address) == Range::Public,
            Self::PublicOrPrivate => matches!(range(address), Range::Public | Range::Private),
            Self::Loopback => address.to_canonical().is_loopback(),
            Self::Exactly(named) => named == address,
        }
    }
}

fn range(address: IpAddr) -> Range {
    match address {
        IpAddr::V4(address) => range_v4(address),
        IpAddr::V6(address) => range_v6(address),
    }
}

fn range_v4(address: Ipv4Addr) -> Range {
    match address.octets() {
        [127, ..] => Range::Loopback,
        [0 | 224.., ..] | [169, 254, ..] | [192, 0, 0, _] | [100, 100, 100, 200] | [168, 63, 129, 16] => Range::Special,
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] | [198, 18..=19, ..] => Range::Private,
        _ => Range::Public,
    }
}

fn range_v6(address: Ipv6Addr) -> Range {
    let embedded = |high: u16, low: u16| range_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        [0, 0, 0, 0, 0, 0, 0, 1] => Range::Loopback,
        // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            embedded(high, low)
        }
        [0xfd00, 0xec2, ..] | [0x2001, 0, ..] => Range::Special,
        [0xfc00..=0xfdff, ..] => Range::Private,
        [0x2000..=0x3fff, ..] => Range::Public,
        _ => Range::Special,
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn each_reach_admits_only_its_ranges() {
        let reaches = [Reach::Public, Reach::PublicOrPrivate, Reach::Loopback];
        for (addresses, admitted) in [
            (
                "93.184.216.34 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8",
                [true, true, false],
            ),
            (
                "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.0.0.1 2002:a00:1::",
                [false, true, false],
            ),
            ("127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1", [false, false, true]),
            (
                "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 fd00:ec2::254",
                [false; 3],
            ),
            (
                "0.0.0.0 :: ::7f00:1 224.0.0.1 255.255.255.255 ff02::1 100.100.100.200 64:ff9b::7f00:1",
                [false; 3],
            ),
        ] {
            for text in addresses.split(' ') {
                let address = text.parse().unwrap();
                assert_eq!(reaches.map(|reach| reach.admits(address)), admitted, "{text}");
                assert!(Reach::Exactly(address).admits(address));
                assert!(!Reach::Exactly("10.9.9.9".parse().unwrap()).admits(address));
            }
        }
    }

    #[test]
    fn a_mapped_address_is_judged_as_the_one_inside_it() {
        let mut rng = StdRng::seed_from_u64(3);
        for _ in 0..100_000 {
            let address = Ipv4Addr::from(rng.random::<u32>());
            let is_public = Reach::Public.admits(address.into());
            assert_eq!(Reach::Public.admits(address.to_ipv6_mapped().into()), is_public);
            assert!(!(is_public && (address.is_private() || address.is_loopback() || address.is_link_local())));
        }
    }
}
