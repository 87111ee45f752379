const charts = [...document.querySelectorAll(".chart")];
for (const chart of charts) {
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  Plotly.newPlot(chart, data, layout, {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { format: "svg" },
  });
}
// On paper the page has the one width that style.css gives it, whatever the window's was.
let heights = [];
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  heights = charts.map((chart) => chart._fullLayout.height);
  charts.forEach((chart, i) => Plotly.relayout(chart, { width: chart.closest(".pair") ? 484 : 1000, height: heights[i] }));
});
addEventListener("afterprint", () => {
  charts.forEach((chart, i) => Plotly.relayout(chart, { width: null, height: heights[i] }));
});
