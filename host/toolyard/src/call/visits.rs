//! A server of 2025-11-25 that refuses a call until a person has been to some URLs.

use toolyard_protocol::asking::Question;
use toolyard_protocol::json::excerpt;
use toolyard_sandbox::Failure;

use super::Stop;
use super::dialogue::Dialogue;

const KEY: &str = "toolyard/visit-";
const MAX_VISITS: usize = 8;

impl Dialogue<'_> {
    /// Asks the person to make the visits, or gives the URLs in words if the client cannot.
    pub async fn ask_for_visits(&mut self, mut visits: Vec<Question>) -> Result<(), Stop> {
        visits.truncate(MAX_VISITS);
        let urls = visits.iter().filter_map(|visit| visit.params.get("url")?.as_str());
        let urls: Vec<&str> = urls.map(|url| excerpt(url, 2000)).collect();
        let (plugin, urls) = (self.item.server(), urls.join(" and "));
        let in_words = format!("{plugin} wants a person to open {urls} first; call it again after that");
        if visits.iter().any(|visit| self.can_answer(visit).is_err()) {
            return Err(Failure::new("CLIENT_CANNOT_ANSWER", in_words).into());
        }
        // Such a server has no state of its own, so these words are kept in its place until the client answers.
        self.progress.servers_state = Some(in_words);
        let keys = (0..).map(|index| format!("{KEY}{index}"));
        self.ask(keys.zip(visits).collect()).await
    }

    /// Fails if the client has declined a visit. Some decline every question by themselves.
    pub fn check_visits(&mut self) -> Result<(), Failure> {
        let answers = std::mem::take(&mut self.progress.answers);
        let (visits, others): (serde_json::Map<_, _>, _) =
            answers.into_iter().partition(|(key, _)| key.starts_with(KEY));
        self.progress.answers = others;
        let in_words = self.progress.servers_state.take_if(|_| !visits.is_empty());
        match in_words {
            Some(in_words) if visits.values().any(|answer| answer["action"] != "accept") => {
                Err(Failure::new("DECLINED", in_words))
            }
            _ => Ok(()),
        }
    }
}
