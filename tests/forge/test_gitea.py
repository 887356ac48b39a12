import time
def test_x(hosted):
    t=time.time()
    print(hosted.land("a", {"a": "a"}), hosted.pulls()[0]["merged"], time.time()-t)
    print(hosted.api("GET", "/branches/main", by="lander"))
