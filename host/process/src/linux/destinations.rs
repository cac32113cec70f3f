//! Remembering where a process meant to go.
//!
//! The gateway gives each name a made-up address, so no lookup ever leaves the sandbox. It then gives each
//! address and port an entrance of its own on loopback, so an accepted connection shows what it is for.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};

use indexmap::IndexSet;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use url::{Host, Url};

pub(super) const GATEWAY_PORT: u16 = 1;
/// Made-up addresses look public, since careful servers refuse any other. Nobody serves anything in this range.
const NAMES: [u8; 2] = [11, 89];
const ENTRANCES: [u8; 2] = [127, 89];
const TTL_SECONDS: u32 = 3600;

#[derive(Default)]
pub(super) struct Destinations {
    names: IndexSet<String>,
    addresses: IndexSet<SocketAddr>,
}

/// Where a connection is meant to go.
pub(super) struct Destination {
    /// The names that its host may go by, as a URL spells them. The first is the usual one.
    pub hosts: Vec<String>,
    pub port: u16,
}

/// The address in `range` that stands for a value. There is none once the range is used up.
fn address_for<T: std::hash::Hash + Eq>(known: &mut IndexSet<T>, value: T, range: [u8; 2]) -> Option<Ipv4Addr> {
    let index = u16::try_from(known.get_index_of(&value).unwrap_or(known.len()) + 1).ok()?;
    known.insert(value);
    let [high, low] = index.to_be_bytes();
    Some(Ipv4Addr::new(range[0], range[1], high, low))
}

fn value_at<T>(known: &IndexSet<T>, address: IpAddr, range: [u8; 2]) -> Option<&T> {
    let IpAddr::V4(address) = address.to_canonical() else {
        return None;
    };
    let [first, second, high, low] = address.octets();
    let index = usize::from(u16::from_be_bytes([high, low])).checked_sub(1)?;
    known.get_index(index).filter(|_| [first, second] == range)
}

impl Destinations {
    /// The reply to a DNS query.
    pub fn answer(&mut self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?;
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        reply.questions.push(question.clone());
        if question.qtype == QTYPE::TYPE(TYPE::A) {
            let address = match Host::parse(&question.qname.to_string()) {
                Ok(Host::Domain(name)) if name == "localhost" => Some(Ipv4Addr::LOCALHOST),
                Ok(Host::Domain(name)) => address_for(&mut self.names, name, NAMES),
                _ => None,
            };
            match address {
                Some(address) => {
                    let data = RData::A(address.into());
                    reply.answers.push(ResourceRecord::new(
                        question.qname.clone(),
                        CLASS::IN,
                        TTL_SECONDS,
                        data,
                    ));
                }
                None => *reply.rcode_mut() = RCODE::NameError,
            }
        }
        reply.build_bytes_vec().ok()
    }

    pub fn entrance_for(&mut self, address: SocketAddr) -> Option<SocketAddrV4> {
        Some(SocketAddrV4::new(
            address_for(&mut self.addresses, address, ENTRANCES)?,
            GATEWAY_PORT,
        ))
    }

    pub fn behind(&self, entrance: IpAddr) -> Option<Destination> {
        Some(self.at(*value_at(&self.addresses, entrance, ENTRANCES)?))
    }

    pub fn at(&self, address: SocketAddr) -> Destination {
        let ip = address.ip().to_canonical();
        let mut hosts = vec![match (value_at(&self.names, ip, NAMES), ip) {
            (Some(name), _) => name.clone(),
            (None, IpAddr::V4(ip)) => ip.to_string(),
            (None, IpAddr::V6(ip)) => Host::<String>::Ipv6(ip).to_string(),
        }];
        if ip.is_loopback() {
            hosts.push("localhost".into());
        }
        Destination {
            hosts,
            port: address.port(),
        }
    }
}

impl Destination {
    pub fn url(&self, scheme: &str, host: &str) -> Option<Url> {
        Url::parse(&format!("{scheme}://{host}:{}/", self.port)).ok()
    }

    /// Its origin under this scheme, by each of its names.
    pub fn urls(&self, scheme: &str) -> impl Iterator<Item = Url> {
        self.hosts.iter().filter_map(move |host| self.url(scheme, host))
    }
}

#[cfg(test)]
mod tests {
    use simple_dns::{Name, Question};

    use super::*;

    fn look_up(destinations: &mut Destinations, name: &str) -> Option<Ipv4Addr> {
        let mut query = Packet::new_query(7);
        query.questions.push(Question::new(
            Name::new_unchecked(name),
            TYPE::A.into(),
            CLASS::IN.into(),
            false,
        ));
        let reply = destinations.answer(&query.build_bytes_vec().unwrap()).unwrap();
        let RData::A(record) = Packet::parse(&reply).unwrap().answers.pop()?.rdata else {
            return None;
        };
        Some(record.address.into())
    }

    #[test]
    fn a_connection_shows_the_name_that_was_looked_up() {
        let mut destinations = Destinations::default();
        let first = look_up(&mut destinations, "API.example.com").unwrap();
        assert_ne!(look_up(&mut destinations, "other.example.com"), Some(first));
        assert_eq!(look_up(&mut destinations, "api.example.com"), Some(first));
        let entrance = destinations.entrance_for((first, 443).into()).unwrap();
        let destination = destinations.behind((*entrance.ip()).into()).unwrap();
        assert_eq!(
            destination.urls("https").map(String::from).collect::<Vec<_>>(),
            ["https://api.example.com/"]
        );
        assert!(destinations.behind(Ipv4Addr::LOCALHOST.into()).is_none());
    }

    #[test]
    fn the_names_that_are_remembered_have_a_bound() {
        let mut destinations = Destinations::default();
        let found = (0..70_000).filter_map(|number| look_up(&mut destinations, &format!("n{number}.example")));
        assert_eq!(found.count(), 65_535);
        assert_eq!(destinations.names.len(), 65_535);
    }
}
