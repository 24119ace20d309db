// A candidate's page, from its `PageData`. It has the parts that there is data for.

function workloadsCard({ workloads, result: { unreached_workloads: unreached, geometric_mean: mean } }) {
  const isTimed = workloads.some((each) => each.time);
  const speeds = ({ time, speedup, distance }) =>
    [ifAny(time, duration), ifAny(speedup, multiple), ifAny(distance, multiple)].map((text) => numberCell(text));
  const headings = isTimed && ["Time", "Speed-up", "From the limit"].map((label) => h("th.number", label));
  return card("Workloads",
    dataTable(
      h("tr", h("th", "Workload"), h("th", "Verdict"), headings, h("th")),
      workloads.map((each) =>
        h("tr", h("td", each.name), h("td", badge(each.verdict)), isTimed && speeds(each), h("td.soft", each.remark))),
      unreached.map((name) => h("tr", h("td", name), h("td.soft", { colspan: isTimed ? 5 : 2 }, "not tried"))),
      mean && h("tr",
        h("td", { colspan: 2 }, h("strong", `Geometric mean of ${count(mean.workloads, "workload")}`)),
        speeds(mean), h("td"))),
    isTimed && workloads.length > 1
      && h("p.soft", `The other figures and charts on this page are those of ${workloads[0].name}.`));
}

function historyCard(entries) {
  const meter = (width) =>
    drawing("svg.meter", null, h("rect.candidate", { width: `${width}%`, height: "100%", rx: 2 }));
  return card("History", dataTable(entries.map((entry) => h("tr.past",
    h("td", moment(entry.started)),
    h("td", entry.commit && h("code", entry.commit)),
    h("td", badge(entry.verdict)),
    numberCell(ifAny(entry.time, duration)),
    h("td.wide", ifAny(entry.width, meter)),
    h("td.soft", entry.remark)))));
}

function outputCard({ output, verdict }) {
  return h("details.card", { open: ["broken", "crash"].includes(verdict) && "" },
    h("summary", h("h2", "What it printed")), h("pre.output", output));
}

function candidatePage(id, data) {
  const { result, gate } = data;
  return h("article.page", { id },
    h("a.back", { href: "#" }, "← All candidates"),
    h("div.title", badge(result.verdict), h("h1", { tabindex: -1 }, result.candidate)),
    h("p.lead", prose(result.summary)),
    gate && h("p", "Gate: ", badge(gate.style, gate.outcome), " ", prose(gate.explanation)),
    result.retryable && h("p.caution", "The machine was the limit, so another try may tell."),
    result.timing && headlineFigures(data),
    result.profile?.limit && h("p.insight", prose(result.profile.limit)),
    data.workloads.length > 0 && workloadsCard(data),
    data.remarks.length > 0 && findingsCard(id, data.remarks, data.unlisted),
    result.failure && failureCard(result.failure),
    result.timing && speedCard(data),
    result.profile && timelineCard(result.profile),
    data.limit && rooflineCard(data),
    triedCard(result),
    data.history.length > 0 && historyCard(data.history),
    data.listings.map((listing) => listingCard(id, listing, data.remarks, result.coverage?.files?.[listing.path])),
    result.output && outputCard(result));
}
