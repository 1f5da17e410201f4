# Only the fields that afpose fills.
std_msgs/Header header
ObjectType type
float32 confidence
geometry_msgs/PoseWithCovarianceStamped pose
