# The pose node's parameters, as the launch files load them. "Live" ones can be set while it runs.
/**/afpose:
  ros__parameters:
    # The model's folder. A model that fails to load leaves the old one working.
    model: ""  # Live
    # The object of ~/pose and of saliency. Empty means the first that is sought.
    object: ""  # Live
    # The instance of ~/pose and of saliency. -1 picks one, and keeps to it until it is gone.
    instance: -1  # Live
    # The lowest score that is published. 0 means 0.9, or 0.5 for a model without a refiner.
    min_score: 0.0  # Live
    # Refine from the last pose, and detect only to find new or lost objects.
    track: true  # Live
    # false estimates only when ~/locate or recognize_objects is called.
    continuous: true  # Live
    # How long such a call waits for a frame, in seconds.
    locate_timeout: 5.0  # Live

    # The objects to seek, between commas. Empty means all of the model's.
    only: ""  # Live
    # Seek only objects whose centre is in this box: "X0,Y0,Z0,X1,Y1,Z1" in the poses' frame.
    region: ""  # Live
    # What comes first: the best score, or top, the highest part that nothing lies on.
    order: score  # Live

    # The mesh of `object`, for a model that holds none, and its units: m, cm, mm or in.
    mesh: ""  # Live
    units: ""  # Live
    # Fit the mesh's outline to the image when there is no depth.
    contours: true

    # A TF frame in which objects usually stand still. Poses are then fused and published in it.
    fixed_frame: ""
    # A fixed camera's optical frame in fixed_frame, as "X,Y,Z,QX,QY,QZ,QW". It replaces TF.
    camera_pose: ""
    # Namespaces, each with its own image, camera_info and depth. Several need fixed_frame.
    cameras: ""
    # The images' optical frame, if their headers name a body frame such as camera_link.
    optical_frame: ""
    # A calibration file, or "fx,fy,cx,cy". Empty means the camera_info topic.
    calibration: ""
    # The metres in one unit of depth. Empty means 0.001 for integers and 1 for floats.
    depth_unit: ""
    # The calibration and place of unregistered depth. Empty means its CameraInfo and TF.
    depth_camera: ""
    # raw, compressed, or auto: raw if anything publishes it, and else compressed.
    transport: auto
    # true if the images are undistorted already. auto looks for "rect" in the topic's name.
    rectified: auto
    # A larger image is refused before it is decoded. At most 64.
    max_megapixels: 36.0

    # These need tf2_msgs and vision_msgs, so the node's own default for both is false.
    publish_tf: true
    publish_detections: true
    # TF frames are PREFIX + OBJECT_INSTANCE. Empty means the node's name, as in afpose/cat_0.
    frame_prefix: ""

    # grad-cam, detector-grad-cam, input-gradient, occlusion, lime or kernel-shap.
    saliency_method: grad-cam  # Live
    # The most maps a second, while anything subscribes. 0 turns them off.
    saliency_rate: 4.0  # Live

    # openvino, or tensorflow, which uses a GPU if there is one.
    engine: openvino
    # float32, or auto: bfloat16 if the CPU has it and the model was checked in it.
    precision: auto
    # The most threads for the networks. 0 means all cores.
    threads: 0
    # false leaves the node unconfigured, for a lifecycle manager.
    autostart: true
