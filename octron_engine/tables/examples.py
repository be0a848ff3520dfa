"""Queries to start from."""

EXAMPLES = {
    "Frames and mean area of each animal": """\
select video, individual, label, count(*) as frames, round(avg(area)) as mean_area
from tracks
group by all
order by all""",
    "Distance, with each video's metadata": """\
select videos.* exclude (video_id), individual, value as distance, unit
from measures join videos using (video)
where measure = 'distance'""",
    "Mean speed in each second": """\
select video, individual, floor(time_s) as second, avg(speed_px_s) as speed_px_s
from kinematics
group by all
order by all""",
    "Time in each zone": """\
select video, individual, zone, sum(duration_s) as seconds
from kinematics join zones using (video)
where (zone_bits >> number) & 1 = 1
group by all""",
    "Frames in which two animals are close": """\
select a.video, a.frame, a.individual, b.individual as partner, sqrt((a.x - b.x)^2 + (a.y - b.y)^2) as px
from kinematics a join kinematics b on a.video = b.video and a.frame = b.frame and a.individual < b.individual
where px < 50
order by all""",
    "Share of frames coiled": """\
select video, individual, avg(coiled::int) as coiled
from postures
group by all""",
    "Tracking quality": "select * from quality",
}
