std_msgs/Header header
RecognizedObject[] objects
float32[] cooccurrence
